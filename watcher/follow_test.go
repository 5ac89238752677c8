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

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const restart, signal = "PUT /v1/client/allocation/standby/restart", "PUT /v1/client/allocation/standby/signal"

var notRunning = refuse(http.StatusInternalServerError, "Task not running")

func newFollower(t *testing.T, allocations ...string) (*rig, *fakeNomad) {
	t.Parallel()
	nomad, client := newNomad(t)
	nomad.setAllocations(allocations...)
	return newRig(t, Config{Nomad: client}), nomad
}

// awaitReason waits until the loop has decided so on a job's one allocation.
func (r *rig) awaitReason(job, progress, reason string) {
	r.t.Helper()
	r.awaitMetric(fmt.Sprintf(`nomad_vip_allocations{namespace="default",nomad_job=%q,progress=%q,reason=%q} 1`, job, progress, reason))
}

func TestStopWaitsForKernelServersAndDestination(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("web", follows), wireAllocation("bystander", unrelated))
	nomad.set("/v1/node/id1", wireNode(1, true))
	r.read(holding("web"))
	r.start(r.follow)
	r.awaitReason("web", "in_place", "in_place")
	nomad.expectCalls(t, "GET /v1/nodes", 0) // an idle watcher's load does not grow with the cluster

	lost := absent("web")
	lost.Since = time.Now().Add(-decide.AttributeLag)
	r.read(lost)
	r.awaitReason("web", "moving", "awaiting_servers")
	nomad.set("/v1/node/id1", wireNode(1, false))
	r.awaitReason("web", "stuck", "no_destination")
	nomad.expectCalls(t, "PUT", 0)

	nomad.setHolder(wireNode(2, true))
	r.awaitMetric(`nomad_vip_moves_total{action="stop",reason="misplaced"} 1`)
	r.awaitReason("web", "moving", "stopping")
	nomad.expectCalls(t, "PUT /v1/allocation/web/stop", 1)
	nomad.expectCalls(t, "PUT", 1)
}

func TestUnknownReadingStopsNothing(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("web", strictly), wireAllocation("standby", gated))
	r.readings.Set(vip.Reading{States: []vip.State{absent("web")}, Unknown: true})
	r.start(r.follow)
	r.awaitReason("web", "moving", "reading_unknown")
	r.awaitReason("standby", "moving", "reading_unknown")
	nomad.expectCalls(t, "PUT", 0)

	r.read(absent("web"))
	nomad.awaitCalls(t, "PUT", 2)
}

func TestBrokenConfigAtStartStopsNothing(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("web", strictly))
	r.readings.Set(vip.Reading{Partial: true})
	r.start(r.follow)
	r.awaitReason("web", "stuck", "vip_unwatched")
	nomad.expectCalls(t, "PUT", 0)
}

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

func TestCallsForAFullNodeAreBounded(t *testing.T) {
	var allocations []string
	for i := range 2 * decide.MaxInFlight {
		allocations = append(allocations, wireAllocation("a"+strconv.Itoa(i), gated))
	}
	r, nomad := newFollower(t, allocations...)
	release := make(chan struct{})
	nomad.inject("PUT", hangUntil(release))
	r.read(absent("web"))
	r.start(r.follow)
	nomad.awaitCalls(t, "PUT", decide.MaxInFlight)
	nomad.setAllocations(allocations...) // for another pass
	r.awaitReason("a0", "moving", "restarting")
	nomad.expectCalls(t, "PUT", decide.MaxInFlight)

	close(release)
	nomad.awaitCalls(t, fmt.Sprintf("PUT /v1/client/allocation/a%d/", len(allocations)-1), 1)
}

func TestNomadsDenialIsLoggedOnceAndRetried(t *testing.T) {
	for _, c := range []struct{ call, rule string }{
		{"GET /v1/node/", `add node { policy = \"read\" }`},
		{"PUT /v1/allocation/", `\"alloc-lifecycle\"`},
	} {
		t.Run(c.call, func(t *testing.T) {
			r, nomad := newFollower(t, wireAllocation("web", strictly))
			nomad.inject(c.call, deny)
			r.read(absent("web"))
			r.start(r.follow)
			nomad.awaitCalls(t, c.call, 3)
			r.expectLoggedOnce(c.rule)

			nomad.inject(c.call, nil)
			r.awaitLog("allocation acted on")
		})
	}
}

func TestUnreadableNamespacesAreReported(t *testing.T) {
	r, nomad := newFollower(t)
	nomad.inject("GET /v1/job/", deny)
	r.start(r.follow)
	r.awaitLog(`add namespace \"*\" { capabilities = [\"read-job\"] }`)
}

func TestDryRunActsOnNoAllocation(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("web", strictly), wireAllocation("standby", gated))
	r.DryRun = true
	r.read(absent("web"))
	r.start(r.follow)
	r.awaitLog("action=stop")
	r.awaitLog("action=restart")

	nomad.setAllocations(wireAllocation("later", strictly))
	r.awaitReason("later", "moving", "misplaced")
	nomad.expectCalls(t, "PUT", 0)
}

// frozen answers each query at once and then never again, as if nothing changed.
func frozen(_ http.ResponseWriter, req *http.Request) bool {
	return req.URL.Query().Has("index") && hangUntil(nil)(nil, req)
}

// No loop reads the node here, so only its timer can wake the follower.
func TestGuardIsOverruledByTimeAlone(t *testing.T) {
	r, nomad := newFollower(t)
	tasks := []decide.Task{{Name: "gate", Hook: "prestart", WaitFor: "web"}, {Name: "guard", ExitWithout: "web"}}
	r.snapshots.Set(decide.Snapshot{Allocations: []decide.Allocation{{
		ID: "standby", Live: true, Group: decide.Group{Tasks: tasks},
		Tasks: map[string]decide.TaskState{"gate": {State: "dead"}, "guard": {State: "running"}},
	}}})
	lost := absent("web")
	lost.Since = time.Now()
	r.read(lost)
	r.start(r.follower().run)
	nomad.awaitCalls(t, restart, 1)
}

func TestNodeIsReadAgainAfterAVIPChange(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("old", gated))
	r.read(holding("web"))
	r.start(r.follow)
	r.awaitReason("old", "in_place", "active")

	nomad.inject("GET /v1/node/id1", frozen)
	nomad.setAllocations(wireAllocation("standby", gated))
	r.read(absent("web"))
	nomad.awaitCalls(t, restart, 1)
	nomad.expectCalls(t, "PUT /v1/client/allocation/old/", 0)
}

func TestHaltedDeploymentKeepsAFollower(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("web", follows))
	nomad.setHolder(wireNode(2, true))
	nomad.set("/v1/deployments", `[{"Namespace": "default", "JobID": "web", "Status": "paused"}]`)
	r.read(absent("web"))
	r.start(r.follow)
	r.awaitReason("web", "stuck", "deployment_halted")
	nomad.expectCalls(t, "PUT", 0)
}

func TestDestinationByMetaIsReadInDetail(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("web", strings.Replace(follows, "attr.", "meta.", 1)))
	nomad.setHolder(wireNode(2, true))
	nomad.set("/v1/node/id2", strings.Replace(wireNode(2, true), "{", `{"Meta": {"vip.held": "true"},`, 1))
	r.read(absent("web"))
	r.start(r.follow)
	nomad.awaitCalls(t, "PUT /v1/allocation/web/stop", 1)
}

func TestClusterIsReadOnlyWhileAJobSeeksANode(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("web", follows))
	r.read(absent("web"))
	r.start(r.follow)
	r.awaitReason("web", "stuck", "no_destination")
	for _, call := range []string{"GET /v1/nodes", "GET /v1/deployments"} {
		nomad.awaitOpen(t, call, 1)
	}

	r.read(holding("web"))
	nomad.set("/v1/node/id1", wireNode(1, true))
	r.awaitReason("web", "in_place", "in_place")
	before := len(nomad.called("GET /v1/nodes")) + len(nomad.called("GET /v1/deployments"))
	// Each change would wake a query that was still running.
	for _, job := range []string{"a", "b", "c"} {
		nomad.setAllocations(wireAllocation(job, follows))
		r.awaitReason(job, "in_place", "in_place")
	}
	// A query that was just being sent may still arrive.
	if more := len(nomad.called("GET /v1/nodes")) + len(nomad.called("GET /v1/deployments")) - before; more > 2 {
		t.Errorf("the cluster was read %d more times", more)
	}
}

func TestGaugeFollowsTheKernelWhileNomadIsDown(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("web", strictly), wireAllocation("standby", gated), wireAllocation("proxy", running))
	nomad.set("/v1/node/id1", wireNode(1, true))
	r.read(holding("web"))
	r.start(r.follow)
	r.awaitReason("proxy", "in_place", "active")

	nomad.inject("GET", down)
	lost := absent("web")
	lost.Since = time.Now()
	r.read(lost)
	r.awaitReason("web", "moving", "awaiting_servers")
	r.awaitReason("standby", "moving", "gate_open")
	r.awaitReason("proxy", "in_place", "ready")
	nomad.expectCalls(t, "PUT", 0)
}

func TestEachErrorOfAnActionIsLoggedAndEndsWithIt(t *testing.T) {
	r, nomad := newFollower(t, wireAllocation("web", strictly), wireAllocation("stuck", follows))
	r.read(absent("web"))
	nomad.inject("PUT", down)
	r.start(r.follow)
	r.awaitLog(`allocation=web job="web" namespace=default action=stop error="Unexpected response code: 500 (No cluster leader)"`)
	nomad.inject("PUT", refuse(http.StatusInternalServerError, "disk full"))
	r.awaitLog(`allocation=web job="web" namespace=default action=stop error="Unexpected response code: 500 (disk full)"`)
	r.awaitMetric(`nomad_vip_target_up{target="nomad"} 0`)

	nomad.setAllocations(wireAllocation("stuck", follows))
	r.awaitMetric(`nomad_vip_target_up{target="nomad"} 1`)
	r.awaitReason("stuck", "stuck", "no_destination")
}

func TestFollowerStaysUntilTheHolderHasRoom(t *testing.T) {
	const large = `"Tasks": [{"Name": "main", "Resources": {"MemoryMB": 600}}]`
	r, nomad := newFollower(t, wireAllocation("web", follows+","+large))
	holder := strings.Replace(wireNode(2, true), "{", `{"NodeResources": {"Memory": {"MemoryMB": 1024}}, "ReservedResources": {"Memory": {"MemoryMB": 24}},`, 1)
	nomad.setHolder(holder, wireAllocation("tenant", large))
	r.read(absent("web"))
	r.start(r.follow)
	r.awaitReason("web", "stuck", "no_room")
	r.awaitLog(`cause="n2 has 400 MiB of memory free, and the group needs 600"`)
	nomad.expectCalls(t, "PUT", 0)

	nomad.setHolder(holder)
	nomad.awaitCalls(t, "PUT /v1/allocation/web/stop", 1)
}

func TestJobThatRunsNowhereKeepsASeries(t *testing.T) {
	ended := func(job string) string { return strings.Replace(wireAllocation(job, strictly), `"run"`, `"stop"`, 1) }
	r, nomad := newFollower(t, ended("web"), ended("stopped"), ended("purged"))
	const wanted = `"TaskGroups": [{"Name": "g", "Count": 1}]`
	nomad.set("/v1/job/web", "{"+wanted+"}")
	nomad.set("/v1/job/web/allocations", "["+ended("web")+"]")
	nomad.set("/v1/job/stopped", `{"Stop": true, `+wanted+"}")
	r.read(absent("web"))
	r.start(r.follow)
	r.start(r.unplacedTracker().run)
	r.awaitReason("web", "stuck", "unplaced")
	r.expectLoggedOnce("runs on no other")

	nomad.setAllocations(wireAllocation("later", follows)) // the garbage is collected
	r.awaitReason("later", "stuck", "no_destination")
	r.awaitReason("web", "stuck", "unplaced")

	nomad.set("/v1/job/web/allocations", "["+wireAllocation("web", strictly)+"]")
	if !soon(func() bool { return len(*r.metrics.unplaced.Load()) == 0 }) {
		t.Error("the series outlasts the placement")
	}
	nomad.expectCalls(t, "GET /v1/job/stopped", 1)
}
