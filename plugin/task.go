package plugin

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

// handleFormat is the version of stored. Every later release must read it.
const handleFormat = 1

type role string

const (
	gate   role = "wait_for"     // exits 0 once the VIP is held
	guard  role = "exit_without" // exits 1 once it is not
	sharer role = "share"        // runs until it is stopped
)

// exitStopped is what a shell reports for SIGTERM. It must not be 0, which
// would count as an open gate.
const exitStopped = 143

// stored is the part of a task that Nomad keeps in its handle.
type stored struct {
	Format int    `json:"format"`
	Role   role   `json:"role"`
	VIP    string `json:"vip,omitempty"`
	// The rest is a share task's. Dir is the allocation's shared directory.
	Dir        string `json:"dir,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Job        string `json:"job,omitempty"`
	Group      string `json:"group,omitempty"`
	Allocation string `json:"allocation,omitempty"`
}

func (s stored) session() share.Session {
	return share.Session{Namespace: s.Namespace, Job: s.Job, Group: s.Group, Allocation: s.Allocation}
}

// task is a gate, a guard or a share task.
type task struct {
	stored
	once   sync.Once
	done   chan struct{}
	result *wire.Ended // set before done closes
	// stopSharing is nil but for a share task.
	stopSharing func()
	// unannounced is Nomad's description of a recovered task, until an event has said what it does.
	unannounced atomic.Pointer[wire.Task]
}

func newTask(c taskConfig, nomads *wire.Task, r *vip.Reading) (*task, error) {
	waitFor, exitWithout := strings.TrimSpace(orEmpty(c.WaitFor)), strings.TrimSpace(orEmpty(c.ExitWithout))
	shares := c.Share != nil && *c.Share
	if shares && waitFor+exitWithout == "" {
		return &task{done: make(chan struct{}), stored: stored{
			Format: handleFormat, Role: sharer, Dir: filepath.Join(nomads.GetAllocationDir(), "alloc"),
			Namespace: nomads.GetNamespace(), Job: nomads.GetJobId(), Group: nomads.GetGroup(), Allocation: nomads.GetAllocationId(),
		}}, nil
	}
	if shares || (waitFor == "") == (exitWithout == "") {
		return nil, fmt.Errorf("set exactly one of %s and %s to a VIP's name, or only %s to true: %s", gate, guard, sharer, r.Declared())
	}
	s := stored{Format: handleFormat, Role: gate, VIP: vip.CleanName(waitFor + exitWithout)}
	if exitWithout != "" {
		s.Role = guard
	}
	_, declared := r.Find(s.VIP)
	// While the config file is broken the name may yet prove right, and a gate
	// loses nothing by waiting.
	if !declared && (r.Problem == "" || s.Role == guard) {
		return nil, r.Undeclared(waitFor + exitWithout)
	}
	return &task{stored: s, done: make(chan struct{})}, nil
}

func (t *task) handle(nomads *wire.Task) (*wire.Handle, error) {
	ours, err := json.Marshal(t.stored)
	return &wire.Handle{Version: 1, Task: nomads, State: wire.Handle_RUNNING, Ours: ours}, err
}

func recoverTask(h *wire.Handle) (*task, error) {
	var s stored
	if err := json.Unmarshal(h.GetOurs(), &s); err != nil {
		return nil, fmt.Errorf("reading the task handle: %w", err)
	}
	if s.Format != handleFormat || s.Role != gate && s.Role != guard && s.Role != sharer {
		return nil, fmt.Errorf("the task handle has format %d and role %q: this release reads format %d", s.Format, s.Role, handleFormat)
	}
	return &task{stored: s, done: make(chan struct{})}, nil
}

// note says what a task that has just started or resumed will do, and which VIP it means.
func (t *task) note(r *vip.Reading) string {
	switch held, known := t.held(r); {
	case t.Role == sharer && share.NoExec(t.Dir):
		return "No task can run ${NOMAD_ALLOC_DIR}/vip/nomad-vip, because Nomad's data directory is mounted noexec: " +
			"mount it with exec, or run the installed nomad-vip under raw_exec"
	case t.Role == sharer:
		return "Sharing this node's VIPs with the allocation"
	case t.Role == gate && held:
		return attribute.GateOpen.About(t.VIP)
	case t.Role == gate:
		return attribute.GateShut.About(t.VIP)
	case known && !held:
		return attribute.GuardTripped.About(t.VIP)
	}
	return attribute.GuardArmed.About(t.VIP)
}

// observe ends the task if the reading calls for it.
func (t *task) observe(r *vip.Reading) {
	switch held, known := t.held(r); {
	case !known:
	case t.Role == gate && held:
		t.end(0, "")
	case t.Role == guard && !held:
		t.end(1, fmt.Sprintf("this node does not hold VIP %s", t.VIP))
	}
}

// held is not known for a name that has gone, so such a task stays as it is.
func (t *task) held(r *vip.Reading) (held, known bool) {
	if r == nil || r.Unknown {
		return false, false
	}
	state, known := r.Find(t.VIP)
	return state.Held(), known
}

func (t *task) stop() {
	if t.Role == sharer {
		t.end(0, "")
	} else {
		t.end(exitStopped, "")
	}
}

func (t *task) end(code int32, message string) {
	t.once.Do(func() {
		t.result = &wire.Ended{Exit: &wire.Ended_Exit{Code: code}, Error: message}
		if t.stopSharing != nil {
			t.stopSharing()
		}
		close(t.done)
	})
}
