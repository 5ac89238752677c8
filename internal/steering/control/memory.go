package control

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/nomadvip/nomad-vip/internal/steering"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// memory is what the next plugin process needs so that a restart moves nothing.
// It is kept beside the track files, and so is lost with them at a reboot.
type memory struct {
	VIPs map[string]remembered
	// Files are the track files that this process writes.
	Files []string
}

type remembered struct {
	Held     bool
	Standing vip.Standing
	Steering steering.State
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

func restore(path string, now time.Time) (memory, error) {
	var m memory
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	for name, r := range m.VIPs {
		r.Steering = r.Steering.Resume(now)
		m.VIPs[name] = r
	}
	return m, err
}

func (m memory) save(path string) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return replaceFile(path, data)
}
