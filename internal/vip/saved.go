package vip

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
)

const savedFormat = 1

// saved is the file in which a process leaves its VIPs to its successor.
type saved struct {
	Format int   `json:"format"`
	VIPs   []VIP `json:"vips"`
}

// Save writes vips to path, whole or not at all.
func Save(path string, vips []VIP) error {
	data, err := json.Marshal(saved{savedFormat, vips})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// KeepSaved saves the VIPs of each reading that has other ones than last, until
// ctx ends. A partial set is not saved, since a successor would take it for a good one.
func KeepSaved(ctx context.Context, path string, readings *latest.Value[Reading], last []VIP, log hclog.Logger) {
	for {
		reading, changed := readings.Get()
		if reading != nil && !reading.Partial && !reflect.DeepEqual(reading.VIPs(), last) {
			last = reading.VIPs()
			if err := Save(path, last); err != nil {
				log.Warn("cannot save the vips for the next process", "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}

// Restore returns what Save wrote, or nothing if there is no such file.
func Restore(path string) ([]VIP, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var s saved
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	taken := names{}
	malformed := func(v VIP) bool {
		_, err := taken.add(v.Name)
		return err != nil || !v.wellFormed()
	}
	if s.Format != savedFormat || slices.ContainsFunc(s.VIPs, malformed) {
		return nil, fmt.Errorf("%s: not a set of VIPs in format %d", path, savedFormat)
	}
	return s.VIPs, nil
}
