package watcher

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

const restart, signal = "PUT /v1/client/allocation/standby/restart", "PUT /v1/client/allocation/standby/signal"

var notRunning = refuse(http.StatusInternalServerError, "Task not running")

// followAndLoseTheVIP has the watcher see the gated allocation serve, and then the VIP leave.
func (r *rig) followAndLoseTheVIP() {
	r.read(holding("web"))
	r.start(r.follow)
	r.awaitReason("standby", "in_place", "active")
	r.read(absent("web"))
}

// The watcher before it made the restart, and the servers have yet to hear of that.
func TestNewWatcherDoesNotRestartWhatAlreadyWaits(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("standby", gated))
	nomad.inject(signal, notRunning)
	r.read(absent("web"))
	r.start(r.follow)
	nomad.awaitCalls(t, signal, 2)
	nomad.expectCalls(t, restart, 0)
}

func TestOneRestartIsInFlight(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("standby", gated))
	release := make(chan struct{})
	nomad.inject(restart, hangUntil(release))
	r.read(absent("web"))
	r.start(r.follow)
	nomad.awaitCalls(t, restart, 1)

	// The loop goes on deciding, and acting on others, meanwhile.
	for _, other := range []string{"a", "b"} {
		nomad.setAllocations(wireAllocation("standby", gated), wireAllocation(other, strictly))
		nomad.awaitCalls(t, "PUT /v1/allocation/"+other+"/stop", 1)
	}
	r.awaitReason("standby", "moving", "restarting")
	nomad.expectCalls(t, restart, 1)
	close(release)
	r.awaitMetric(`nomad_vip_moves_total{action="restart",reason="gate_open"} 1`)
}

func TestAllocationThatEndedUnreportedIsStopped(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("standby", gated))
	nomad.inject(restart, refuse(http.StatusInternalServerError, "restart of an alloc that should not run"))
	r.read(absent("web"))
	r.start(r.follow)
	r.awaitMetric(`nomad_vip_moves_total{action="stop",reason="end_unreported"} 1`)
	nomad.expectCalls(t, restart, 1)
	if log := r.logged(); strings.Contains(log, "call failed") || strings.Contains(log, "action=restart") {
		t.Error("the log has", log)
	}
}

func TestAllocationWhoseTaskEndedUnseenByItsClientIsStopped(t *testing.T) {
	later := time.Now().Add(time.Hour).UnixNano() // so that the servers seem to show the restart
	r, nomad := newFollower(t, strings.Replace(wireAllocation("standby", gated), `{"State": "dead"}`,
		fmt.Sprintf(`{"State": "pending", "Events": [{"Type": "Restarting", "Time": %d}]}`, later), 1))
	nomad.inject(signal, refuse(http.StatusInternalServerError, "Cannot kill container: aaf3: Container aaf3 is not running"))
	r.followAndLoseTheVIP()
	r.awaitMetric(`nomad_vip_moves_total{action="stop",reason="end_unreported"} 1`)
	nomad.expectCalls(t, restart, 1)
}

func TestPendingTaskIsRestartedOnlyIfTheClientAgrees(t *testing.T) {
	for name, runs := range map[string]bool{"it serves": true, "it is jammed": false} {
		t.Run(name, func(t *testing.T) {
			r, nomad := newFollower(t, strings.Replace(wireAllocation("standby", gated), `{"State": "dead"}, "main": {"State": "running"}`,
				`{"State": "dead", "Events": [{"Type": "Terminated", "Time": 200}]},
				"main": {"State": "pending", "Events": [{"Type": "Restarting", "Time": 100}]}`, 1))
			if !runs {
				nomad.inject(signal, notRunning)
			}
			state := holding("web")
			state.Since = time.Unix(0, 200)
			r.read(state)
			r.start(r.follow)
			r.awaitReason("standby", "moving", "restarting")
			nomad.expectCalls(t, signal, 1)
			nomad.expectCalls(t, restart, map[bool]int{true: 0, false: 1}[runs])
		})
	}
}

func TestRestartIsRepeatedOnlyIfATaskRuns(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("standby", gated))
	nomad.inject(signal, notRunning)
	r.followAndLoseTheVIP()
	nomad.awaitCalls(t, restart, 1)
	nomad.expectCalls(t, signal, 0)
	nomad.setAllocations(strings.Replace(wireAllocation("standby", gated), `{"State": "running"}`,
		fmt.Sprintf(`{"State": "running", "Events": [{"Type": "Started", "Time": %d}]}`, time.Now().UnixNano()), 1))
	nomad.awaitCalls(t, signal, 2)
	nomad.expectCalls(t, restart, 1)

	nomad.inject(signal, refuse(http.StatusInternalServerError, "No path to node"))
	r.awaitLog(`asking whether task \"main\" runs`)
	nomad.expectCalls(t, restart, 1)

	nomad.inject(signal, refuse(http.StatusInternalServerError, "this driver takes no signals"))
	nomad.awaitCalls(t, restart, 2)
}

// The servers show a task running, and go on doing so after a restart that Nomad has accepted.
func TestClientThatKeepsDenyingATaskIsAskedAboutTheGate(t *testing.T) {
	for name, gateRuns := range map[string]bool{"the restart has worked": true, "the allocation has ended": false} {
		t.Run(name, func(t *testing.T) {
			later := time.Now().Add(time.Hour).UnixNano() // so that the servers seem to show the restart
			r, nomad := newFollower(t, strings.Replace(wireAllocation("standby", gated), `{"State": "running"}`,
				fmt.Sprintf(`{"State": "running", "Events": [{"Type": "Started", "Time": %d}]}`, later), 1))
			var askedSinceGate atomic.Int32
			nomad.inject(signal, func(out http.ResponseWriter, req *http.Request) bool {
				body, _ := io.ReadAll(req.Body)
				gate := strings.Contains(string(body), `"gate"`)
				if gate || askedSinceGate.Load() > 0 {
					askedSinceGate.Add(1)
				}
				return gate && gateRuns || notRunning(out, req)
			})
			r.followAndLoseTheVIP()
			r.awaitMetric(`nomad_vip_moves_total{action="restart",reason="gate_open"} 1`)
			nomad.inject(restart, refuse(http.StatusInternalServerError, "restart of an alloc that should not run"))
			if gateRuns {
				awaitText(t, "a question after the gate's", func() string { return strconv.FormatBool(askedSinceGate.Load() > 1) }, "true")
				nomad.expectCalls(t, restart, 1)
				return
			}
			r.awaitMetric(`nomad_vip_moves_total{action="stop",reason="end_unreported"} 1`)
			nomad.expectCalls(t, restart, 2)
		})
	}
}

// No loop reads the node here, so only its timer can wake the follower.
func TestGuardIsOverruledByTimeAlone(t *testing.T) {
	r, nomad := newFollower(t)
	tasks := []model.Task{{Name: "gate", Hook: "prestart", WaitFor: "web"}, {Name: "guard", ExitWithout: "web"}}
	r.snapshots.Set(follow.Snapshot{Allocations: []model.Allocation{{
		ID: "standby", Live: true, Group: model.Group{Tasks: tasks},
		Tasks: map[string]model.TaskState{"gate": {State: "dead"}, "guard": {State: "running"}},
	}}})
	lost := absent("web")
	lost.Since = time.Now()
	r.read(lost)
	r.start(r.follower().Run)
	nomad.awaitCalls(t, restart, 1)
}

// Nomad has carried the restart out, though its answer was lost.
func TestFailedRestartIsRepeatedOnlyIfATaskRuns(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("standby", gated))
	nomad.inject(restart, down)
	nomad.inject(signal, notRunning)
	r.followAndLoseTheVIP()
	nomad.awaitCalls(t, signal, 2)
	nomad.expectCalls(t, restart, 1)
}
