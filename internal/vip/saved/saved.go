// Package saved keeps a set of VIPs in a file, for the process that comes next.
package saved

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/atomicfile"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

const (
	format = 1
	// retry is the pause after a failed save.
	retry = time.Second
)

type file struct {
	Format int `json:"format"`
	vip.Declaration
}

// PluginPath is where a plugin keeps a file, such as "driver" or "device" for its set. It
// outlasts a crash or an upgrade, but not a reboot. Agents that share /run differ
// by their network namespace.
func PluginPath(kind string) string {
	return fmt.Sprintf("/run/nomad-vip/%s-%s.json", kind, kernel.NetworkNamespace())
}

// Keep saves each declared set until ctx ends, and repeats a save that fails. It
// skips a partial set, since a successor would take that for a good one.
func Keep(ctx context.Context, path string, declared *latest.Value[vip.Declaration], log hclog.Logger) {
	var last *vip.Declaration
	for failing := false; ; {
		var again <-chan time.Time
		d, changed := declared.Get()
		if d != nil && !d.Partial && (failing || !reflect.DeepEqual(d, last)) {
			last = d
			err := save(path, *d)
			if err != nil && !failing {
				log.Warn("cannot save the vips for the next process; retrying", "error", err)
			}
			if failing = err != nil; failing {
				again = time.After(retry)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-again:
		}
	}
}

// save writes the file whole or not at all.
func save(path string, d vip.Declaration) error {
	d.Problem = "" // the successor finds out for itself
	data, err := json.Marshal(file{format, d})
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data)
}

// Restore returns what Keep saved, or an empty set if there is no such file.
func Restore(path string) (vip.Declaration, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return vip.Declaration{}, nil
	}
	if err != nil {
		return vip.Declaration{}, err
	}
	var f file
	if err := json.Unmarshal(data, &f); err != nil {
		return vip.Declaration{}, fmt.Errorf("%s: %w", path, err)
	}
	taken := vip.Names{}
	malformed := func(v vip.VIP) bool {
		_, err := taken.Add(v.Name)
		return err != nil || !v.WellFormed()
	}
	if f.Format != format || slices.ContainsFunc(f.VIPs, malformed) {
		return vip.Declaration{}, fmt.Errorf("%s: not a set of VIPs in format %d", path, format)
	}
	return f.Declaration, nil
}
