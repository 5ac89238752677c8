package watcher

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/follow"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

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
	lost.Since = time.Now().Add(-attribute.Lag)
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

func TestCallsForAFullNodeAreBounded(t *testing.T) {
	var allocations []string
	for i := range 2 * follow.MaxInFlight {
		allocations = append(allocations, wireAllocation("a"+strconv.Itoa(i), gated))
	}
	r, nomad := newFollower(t, allocations...)
	release := make(chan struct{})
	nomad.inject("PUT", hangUntil(release))
	r.read(absent("web"))
	r.start(r.follow)
	nomad.awaitCalls(t, "PUT", follow.MaxInFlight)
	nomad.setAllocations(allocations...) // for another pass
	r.awaitReason("a0", "moving", "restarting")
	nomad.expectCalls(t, "PUT", follow.MaxInFlight)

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
	r.start(r.unplacedTracker().Run)
	r.awaitReason("web", "stuck", "unplaced")
	r.expectLoggedOnce("has not been placed on another")

	nomad.setAllocations(wireAllocation("later", follows)) // the garbage is collected
	r.awaitReason("later", "stuck", "no_destination")
	r.awaitReason("web", "stuck", "unplaced")

	nomad.set("/v1/job/web/allocations", "["+wireAllocation("web", strictly)+"]")
	if !soon(func() bool {
		return !strings.Contains(r.request(http.MethodGet, "/v1/metrics").Body.String(), `reason="unplaced"`)
	}) {
		t.Error("the series outlasts the placement")
	}
	nomad.expectCalls(t, "GET /v1/job/stopped", 1)
}
