package fleet

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// Settings is a document of which every node holds a whole copy. Redis only carries it,
// so whatever Redis loses, the next beat of any node puts back.
type Settings interface {
	Export() []byte
	// Merge takes what is later in another copy, and reports whether that copy lacks anything. Nil is an empty copy.
	Merge(other []byte) (lacking bool, err error)
}

const (
	settingsTopic = "settings"
	// maxRaces bounds the times in a row that another node may get its copy in first.
	maxRaces = 8
)

var swapScript = redis.NewScript(`if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
return redis.call('SET', KEYS[1], ARGV[2])`)

// reconcile makes the copy in Redis and this node's alike.
func (f *Fleet) reconcile(ctx context.Context) error {
	key := f.prefix + "settings"
	for range maxRaces {
		sealed, err := f.client.Get(ctx, key).Bytes()
		var stored []byte
		if err == nil {
			stored = f.open(key, sealed)
		} else if !errors.Is(err, redis.Nil) {
			return err
		}
		lacking, err := f.options.Settings.Merge(stored)
		if err != nil {
			f.warn("the fleet's settings cannot be taken over", err)
		}
		if !lacking {
			break
		}
		if err := swapScript.Run(ctx, f.client, []string{key}, sealed, f.options.Key.Seal(key, f.options.Settings.Export())).Err(); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) takeSettings(other []byte) ([]byte, error) {
	_, err := f.options.Settings.Merge(other)
	return nil, err
}

// Announce returns nil once every live node has this node's settings.
func (f *Fleet) Announce(ctx context.Context) error {
	// A Redis that is out of memory refuses the copy, and still carries messages.
	if err := f.try(callTimeout, f.reconcile); unreachable(err) {
		return fmt.Errorf("%w: %w", errDown, err)
	}
	f.recovered()
	_, err := f.AskAll(ctx, settingsTopic, f.options.Settings.Export())
	return err
}
