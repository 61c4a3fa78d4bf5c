package refresh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/tdscache/tdscache/internal/storage/durable"
)

// The file is one sealed message that holds a savedFile as JSON.
const (
	fileFormat = 1
	fileLabel  = "recipes"
)

type savedFile struct {
	Format int         `json:"format"`
	Items  []savedItem `json:"items"`
}

type savedItem struct {
	Key     []byte        `json:"key"`
	Recipe  *Recipe       `json:"recipe"`
	Filled  time.Time     `json:"filled"`
	Cost    time.Duration `json:"cost_ns"`
	Bound   time.Duration `json:"bound_ns"`
	Hits    int64         `json:"hits"`
	LastUse int64         `json:"last_use"`
}

const (
	saveInterval = 2 * time.Second
	// saveShare makes a large file's saves rarer.
	saveShare = 0.01
	// resaveInterval bounds how far the saved times of the last hits lag.
	resaveInterval = 10 * time.Minute
)

func (r *Refresher) keepSaving(ctx context.Context) {
	saves, last := newAllowance(saveShare, 0), time.Now()
	for sleep(ctx, max(saveInterval, min(saves.wait(), resaveInterval))) {
		if r.unsaved.Swap(false) || time.Since(last) > resaveInterval {
			last = time.Now()
			r.save()
			saves.spend(last)
		}
	}
}

// save keeps only the items that are worth refreshing, so that no parameter value stays on disk without need.
func (r *Refresher) save() {
	if r.options.File == "" {
		return
	}
	file := savedFile{Format: fileFormat}
	r.mu.Lock()
	for _, it := range r.items.All() {
		if it.isWorthwhile() {
			file.Items = append(file.Items, savedItem{it.key[:], it.recipe, it.filled, it.cost, it.bound, it.hits.Load(), it.lastUse.Load()})
		}
	}
	r.mu.Unlock()
	plain, err := json.Marshal(file)
	if err == nil {
		err = durable.Replace(r.options.File, r.options.Key.Seal(fileLabel, plain))
	}
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.warnOnce("the queries to refresh cannot be saved, and would be forgotten in a restart", err.Error())
	}
}

// load costs only hits if it fails, so it never stops a start.
func (r *Refresher) load() {
	file, err := r.read()
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			r.options.Logger.Warn("the saved queries to refresh cannot be read; each is learned again at its next hit", "file", r.options.File, "error", err)
		}
		return
	}
	for _, saved := range file.Items {
		it := &item{recipe: saved.Recipe, filled: saved.Filled, cost: saved.Cost, bound: saved.Bound}
		copy(it.key[:], saved.Key)
		it.hits.Store(saved.Hits)
		it.lastUse.Store(saved.LastUse)
		it.due = true
		if !r.isIdle(it) {
			r.items.Set(it.key, it)
		}
	}
}

func (r *Refresher) read() (file savedFile, err error) {
	sealed, err := os.ReadFile(r.options.File)
	if err != nil {
		return file, err
	}
	plain, err := r.options.Key.Open(fileLabel, sealed)
	if err != nil {
		return file, err
	}
	if err = json.Unmarshal(plain, &file); err == nil && file.Format != fileFormat {
		err = fmt.Errorf("it has format %d, and this tdscache reads format %d", file.Format, fileFormat)
	}
	return file, err
}
