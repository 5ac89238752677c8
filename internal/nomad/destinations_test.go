package nomad

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

func TestNeedsAreAddedUpAsNomadDoes(t *testing.T) {
	got := decodeAllocations(t, `{"TaskGroup": "g", "Job": {"TaskGroups": [{
	  "Name": "g", "Constraints": [{"LTarget": "${attr.vip.held}"}], "EphemeralDisk": {"SizeMB": 300},
	  "Networks": [{"ReservedPorts": [{"Value": 80}], "DynamicPorts": [{"HostNetwork": "public"}]}],
	  "Volumes": {"a": {"Type": "host", "Source": "certs"}, "b": {"Type": "csi", "Source": "data"}},
	  "Tasks": [
	    {"Driver": "exec", "Resources": {"CPU": 500, "MemoryMB": 10}, "Lifecycle": {"Hook": "prestart"}},
	    {"Driver": "exec", "Resources": {"CPU": 1, "MemoryMB": 1}, "Lifecycle": {"Hook": "prestart", "Sidecar": true}},
	    {"Driver": "docker", "Resources": {"CPU": 100, "MemoryMB": 100}},
	    {"Driver": "docker", "Resources": {"Cores": 2, "MemoryMB": 200}}]}]}}`)
	want := model.Needs{
		Resources: model.Resources{CPU: 501, Cores: 2, MemoryMB: 301, DiskMB: 300},
		Drivers:   []string{"exec", "docker"}, HostVolumes: []model.HostVolume{{Name: "certs"}}, CSI: true,
		Ports: []model.Port{{HostNetwork: "default", Number: 80}, {HostNetwork: "public"}},
	}
	if diff := cmp.Diff(want, got[0].Group.Needs); diff != "" {
		t.Error(diff)
	}
}

func TestNodesAreInspectedOnlyUntilOneFits(t *testing.T) {
	answers, list := map[string]string{"*": "[]"}, ""
	for _, id := range []string{"self", "full", "roomy", "spare"} {
		memory := map[bool]int{true: 10, false: 1000}[id == "full"]
		node := fmt.Sprintf(`{"ID": %q, "Status": "ready", "SchedulingEligibility": "eligible", "NodeResources": {"Memory": {"MemoryMB": %d}}}`, id, memory)
		answers["/v1/node/"+id], list = node, list+node+","
	}
	answers["/v1/nodes"] = "[" + list + `{"ID": "down"}]`
	group := model.Group{Needs: model.Needs{Resources: model.Resources{MemoryMB: 100}}}
	nodes, _, err := (&NodeDetails{Client: newCanned(t, answers).Client}).Destinations(t.Context(), "self", []model.Group{group}, remote.Block{})
	inspected := map[string]bool{}
	for _, n := range nodes {
		inspected[n.ID] = n.Room != nil
	}
	if diff := cmp.Diff(map[string]bool{"full": true, "roomy": true, "spare": false, "down": false}, inspected); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestOverlappingFailuresLeaveNoConnectionBehind(t *testing.T) {
	const calls = 30
	var open atomic.Int64
	arrived, fail := make(chan struct{}), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/v1/allocation/failing/stop" {
			arrived <- struct{}{}
			<-fail
			http.Error(out, "No cluster leader", http.StatusInternalServerError)
		}
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	server.Start()
	defer server.Close()
	clearNomadEnv(t)
	c, err := New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	var running sync.WaitGroup
	defer running.Wait()
	for range calls {
		running.Go(func() { ended <- c.Stop(context.Background(), model.Allocation{ID: "failing"}) })
		<-arrived
	}
	// After each failure, a call that succeeds leaves an idle connection.
	for range calls {
		fail <- struct{}{}
		if failure, err := <-ended, c.Stop(t.Context(), model.Allocation{ID: "fine"}); failure == nil || err != nil {
			t.Errorf("got %v, then %v", failure, err)
		}
	}
	for giveUp := time.Now().Add(10 * time.Second); open.Load() > 1; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("%d connections are open", open.Load())
		}
	}
}
