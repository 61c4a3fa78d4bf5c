package main

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9/logging"

	"github.com/tdscache/tdscache/proxy"
)

type storageFlags struct {
	DiskSize   diskSize `default:"${disk_size}" help:"Disk for results: a size, a share of the volume such as 50%, or 0 for none. A fifth of the volume is always left free."`
	Redis      string   `placeholder:"URL" help:"Make the proxies that share this Redis one cache. Needs --secret-file."`
	SecretFile string   `placeholder:"FILE" help:"The secret that results on disk and in Redis are sealed with. Default: one made in the data folder."`
}

// quietRedis keeps the client from printing every failed dial, where the proxy warns once.
// It sets a global of the library's, which a reload must not write while the client runs.
var quietRedis = sync.OnceFunc(logging.Disable)

func (f storageFlags) config() proxy.Storage {
	quietRedis()
	return proxy.Storage{DiskBytes: int64(f.DiskSize.bytes), DiskShare: f.DiskSize.share, Redis: f.Redis, SecretFile: f.SecretFile}
}

type diskSize struct {
	bytes byteSize
	share float64
}

func (s *diskSize) UnmarshalText(text []byte) error {
	*s = diskSize{}
	number, isShare := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	if !isShare {
		if s.bytes.UnmarshalText([]byte(number)) == nil {
			return nil
		}
	} else if percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64); err == nil && percent >= 0 && percent <= 100 {
		s.share = percent / 100
		return nil
	}
	return fmt.Errorf("%q is not a size such as 10GiB, a share of the volume such as 50%%, or 0", text)
}
