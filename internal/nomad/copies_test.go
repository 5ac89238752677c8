package nomad

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

func TestTheJobsVariablesAreExpandedInTheVIPOfARun(t *testing.T) {
	for written, want := range map[string]string{
		"web":                     "web",
		"${NOMAD_JOB_NAME}":       "ingress",
		"${NOMAD_META_vip_name}":  "of_task",
		"${VIP}":                  "web_eu",
		"${meta.vip}_${FROMFILE}": "${meta.vip}_${FROMFILE}",
	} {
		client, _ := cannedAgent(t, map[string]string{"/v1/node/a/allocations": `[{"TaskGroup":"other"},{"TaskGroup":"g","Job":{` +
			`"Name":"ingress","Region":"eu","Meta":{"vip-name":"of_job"},"TaskGroups":[{"Name":"g","Tasks":[{"Name":"t",` +
			`"Meta":{"vip-name":"of_task"},"Env":{"VIP":"web_${node.region}"},` +
			`"Config":{"command":"nomad-vip","args":["run","` + written + `","--","true"]}}]}]}}]`})
		copies, err := client.FillRooms(t.Context(), []*Node{{Node: model.Node{ID: "a"}}})
		if err != nil || len(copies) != 1 {
			t.Fatalf("%s: got %+v, %v", written, copies, err)
		}
		if got := copies[0].Group.Tasks[0].Run.VIP; got != want {
			t.Errorf("%s: got %q, want %q", written, got, want)
		}
	}
}

func TestANodeIsSilentWhenItsAnswerFailsOrHangs(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("node_id") {
		case "hung":
			<-r.Context().Done()
		case "gone":
			http.Error(w, "No path to node", http.StatusNotFound)
		case "denied":
			http.Error(w, "Permission denied", http.StatusForbidden)
		default:
			fmt.Fprint(w, "{}")
		}
	}))
	defer server.Close()
	client, err := New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(client.Silent(t.Context(), []string{"alive", "denied", "gone", "hung"}))
	if want := "map[alive:false denied:false gone:true hung:true]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANodeSaysWhenItsDrainBegan(t *testing.T) {
	client, _ := cannedAgent(t, map[string]string{"/v1/nodes": `[{"DrainStrategy":{"StartedAt":"2026-01-02T03:00:00Z"}}, {"DrainStrategy":null}]`})
	nodes, _, err := client.Nodes(t.Context(), remote.Block{})
	if err != nil || !nodes[0].DrainBegan.Equal(time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)) || !nodes[1].DrainBegan.IsZero() {
		t.Errorf("got %v, %v", nodes, err)
	}
}
