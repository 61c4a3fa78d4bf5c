//go:build linux

package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tdscache/tdscache/tds"
)

// pgpool loads the same rows into PostgreSQL, and returns a client that reads them through pgpool-II's memory cache.
func (l *lab) pgpool(rows [][]tds.Value) (dialer, error) {
	dir := l.newDir()
	postgres, err := l.postgres(dir)
	if err != nil {
		return nil, err
	}
	tuples := make([]string, len(rows))
	for i, row := range rows {
		tuples[i] = fmt.Sprintf("(%s,'%s',%s,%s,%s,%s)", row[0], row[1], row[2], row[3], row[4], row[5])
	}
	const query = "SELECT * FROM sales ORDER BY id"
	load := "CREATE TABLE sales (id int, sale_date date, product_id int, store_id int, quantity int, amount numeric); INSERT INTO sales VALUES " + strings.Join(tuples, ",")
	if err := runPostgres(postgres, load); err != nil {
		return nil, err
	}
	address, err := l.startPgpool(dir, postgres)
	if err == nil {
		err = runPostgres(address, query)
	}
	if err == nil {
		// From here on only the cache has the rows, so a reply of the right length is a hit.
		err = runPostgres(postgres, "TRUNCATE sales")
	}
	return func() (func() error, io.Closer, error) {
		conn, err := dialPostgres(address)
		if err != nil {
			return nil, nil, err
		}
		reply, err := askPostgres(conn, queryMessage(query))
		if err == nil && !strings.Contains(string(reply), fmt.Sprintf("SELECT %d\x00", len(rows))) {
			err = errors.New("the rows did not come from the cache")
		}
		return expecting(conn, queryMessage(query), reply), conn, err
	}, err
}

func (l *lab) postgres(dir string) (string, error) {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		return "", errors.New("PostgreSQL's server is not installed")
	}
	programs, data, address := filepath.Dir(installed[len(installed)-1]), filepath.Join(dir, "data"), freeAddress()
	_, port, _ := net.SplitHostPort(address)
	initdb := exec.Command(programs+"/initdb", "-D", data, "-U", "bench", "-A", "trust", "--no-sync")
	server := exec.Command(programs+"/postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", dir)
	if os.Geteuid() == 0 { // it refuses to run as root
		owner, err := user.Lookup("postgres")
		if err != nil {
			return "", err
		}
		id, _ := strconv.Atoi(owner.Uid)
		if err := os.Chown(dir, id, -1); err != nil {
			return "", err
		}
		as := &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}}
		initdb.SysProcAttr, server.SysProcAttr, initdb.Dir, server.Dir = as, as, dir, dir
	}
	if err := finish(initdb); err != nil {
		return "", err
	}
	return l.start(address, server)
}

func (l *lab) startPgpool(dir, postgres string) (string, error) {
	address := freeAddress()
	_, port, _ := net.SplitHostPort(address)
	_, controlPort, _ := net.SplitHostPort(freeAddress())
	_, backendPort, _ := net.SplitHostPort(postgres)
	config, err := l.file(fmt.Appendf(nil, `backend_clustering_mode = 'raw'
listen_addresses = '127.0.0.1'
port = %[1]s
socket_dir = '%[4]s'
pcp_listen_addresses = '127.0.0.1'
pcp_port = %[2]s
pcp_socket_dir = '%[4]s'
backend_hostname0 = '127.0.0.1'
backend_port0 = %[3]s
num_init_children = 40
child_life_time = 0
pid_file_name = '%[4]s/pgpool.pid'
logdir = '%[4]s'
pool_passwd = ''
memory_cache_enabled = on
memqcache_method = 'shmem'
memqcache_maxcache = 1000000
memqcache_oiddir = '%[4]s/oids'
`, port, controlPort, backendPort, dir))
	if err != nil {
		return "", err
	}
	return l.start(address, exec.Command("pgpool", "-n", "-f", config))
}

func runPostgres(address, text string) error {
	conn, err := dialPostgres(address)
	for try := 0; err != nil && try < 50; try++ { // it listens before it is ready
		time.Sleep(100 * time.Millisecond)
		conn, err = dialPostgres(address)
	}
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = askPostgres(conn, queryMessage(text))
	return err
}

func dialPostgres(address string) (net.Conn, error) {
	conn, err := dialPeer(address)
	if err != nil {
		return nil, err
	}
	if _, err := askPostgres(conn, lengthPrefixed(nil, "\x00\x03\x00\x00user\x00bench\x00database\x00postgres\x00\x00")); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func queryMessage(text string) []byte { return lengthPrefixed([]byte{'Q'}, text+"\x00") }

func lengthPrefixed(dst []byte, body string) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(4+len(body))), body...)
}

// askPostgres returns the messages up to ReadyForQuery.
func askPostgres(conn net.Conn, request []byte) (reply []byte, err error) {
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	for reader := bufio.NewReader(conn); ; {
		header, err := reader.Peek(5)
		if err != nil {
			return nil, err
		}
		message := make([]byte, 1+binary.BigEndian.Uint32(header[1:]))
		if _, err := io.ReadFull(reader, message); err != nil {
			return nil, err
		}
		switch reply = append(reply, message...); message[0] {
		case 'E':
			return nil, fmt.Errorf("PostgreSQL: %q", message[5:])
		case 'Z':
			return reply, nil
		}
	}
}
