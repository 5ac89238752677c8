package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/atomicfile"
	"github.com/nomadvip/nomad-vip/internal/steering"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// memoryFormat goes up only when an earlier release would misread the file. Every
// later release must read it. A file with no number has format 1.
const memoryFormat = 1

// memory is what the next plugin process needs so that a restart moves nothing.
// It is kept beside the track files, and so is lost with them at a reboot.
type memory struct {
	Format int                   `json:"format"`
	VIPs   map[string]remembered `json:"VIPs"`
	// Files are the track files that this process writes.
	Files     []string        `json:"Files"`
	Directory loadedDirectory `json:"Directory"`
}

type remembered struct {
	Held     bool           `json:"Held"`
	Standing vip.Standing   `json:"Standing"`
	Steering steering.State `json:"Steering"`
}

// recall returns what is remembered of a VIP, under whichever name it had.
func (m memory) recall(v vip.VIP) (remembered, bool) {
	for _, name := range append([]string{v.Name}, v.FormerNames...) {
		if r, ok := m.VIPs[name]; ok {
			return r, true
		}
	}
	return remembered{}, false
}

// steeringOf returns a unit's state. Each member has it, but one that is new.
func (m memory) steeringOf(u unit) steering.State {
	for _, s := range u {
		if r, ok := m.recall(s.VIP); ok {
			return r.Steering
		}
	}
	return steering.State{}
}

// restore returns what the previous process knew. If its file is refused, the track
// files stand in for it, so that keepalived's priorities stay as they are.
func (c *Controller) restore(reading *vip.Reading, now time.Time) memory {
	m, err := load(c.stateFile)
	if err == nil {
		for name, r := range m.VIPs {
			r.Steering = r.Steering.Resume(now)
			m.VIPs[name] = r
		}
		if _, err := os.Stat(c.DrainedFile); err == nil && m.VIPs == nil { // the host has rebooted, and will have no watcher to tell it
			m.VIPs = map[string]remembered{}
			for _, s := range reading.States {
				m.VIPs[s.Name] = remembered{Held: s.Held(), Steering: steering.State{Ineligible: true, Drained: true}}
			}
		}
		return m
	}
	c.log.Warn("cannot read the saved steering state; going on from the track files", "path", c.stateFile, "error", err)
	m = memory{VIPs: map[string]remembered{}}
	for _, s := range reading.States {
		if value, err := readTrackFile(filepath.Join(c.TrackDir, s.Name)); err == nil && c.TrackDir != "" {
			m.VIPs[s.Name] = remembered{Held: s.Held(), Steering: steering.FromValue(value, s.Held(), now)}
		}
	}
	return m
}

// load reads the whole file or none of it. One that is missing is empty.
func load(path string) (memory, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return memory{}, nil
	}
	m := memory{Format: 1}
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	switch {
	case m.Format != memoryFormat:
		return memory{}, fmt.Errorf("it has format %d, and this release reads format %d", m.Format, memoryFormat)
	case err != nil:
		return memory{}, err
	case m.VIPs == nil:
		return memory{}, errors.New("it has no list of VIPs")
	}
	return m, nil
}

func (c *Controller) save(m memory) error {
	m.Format = memoryFormat
	data, _ := json.Marshal(m) // none of its fields can fail
	err := atomicfile.Write(c.stateFile, data)
	drained := slices.ContainsFunc(slices.Collect(maps.Values(m.VIPs)), func(r remembered) bool { return r.Steering.Drained && !r.Steering.Paused })
	switch _, missing := os.Stat(c.DrainedFile); {
	case drained && missing != nil && c.DrainedFile != "":
		return errors.Join(err, atomicfile.Write(c.DrainedFile, nil))
	case !drained && missing == nil:
		return errors.Join(err, os.Remove(c.DrainedFile))
	}
	return err
}
