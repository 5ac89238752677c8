package nomad

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

// cannedAgent answers by path, refuses any other, and counts the requests.
func cannedAgent(t *testing.T, answers map[string]string) (*Client, *atomic.Int32) {
	t.Helper()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if body, ok := answers[r.URL.Path]; ok {
			fmt.Fprint(w, body)
		} else {
			http.Error(w, "Permission denied", http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	client, err := New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return client, &requests
}

func TestJobListKeepsWhatConcernsAVIP(t *testing.T) {
	const live = `"DesiredStatus":"run","ClientStatus":"running"`
	client, requests := cannedAgent(t, map[string]string{
		"/v1/jobs": `[{"ID":"other"},{"ID":"secret"},{"ID":"stopped","Stop":true},{"ID":"done","Type":"batch","Status":"dead"},{"ID":"w"},{"ID":"a b"}]`,
		// Another driver's keys may have any type.
		"/v1/job/other": `{"TaskGroups":[{"Tasks":[{"Config":{"command":"/bin/consul","args":["watch"],"ports":{},"image":7}}]}]}`,
		"/v1/job/w":     `{"ID":"w","TaskGroups":[{"Tasks":[{"Name":"t","Config":{"command":"/opt/nomad-vip","args":["watch","-dry-run"]}}]}]}`,
		"/v1/job/w/allocations": `[{"NodeID":"n1",` + live + `,"TaskStates":{"t":{"State":"running"}}},` +
			`{"NodeID":"n2",` + live + `,"TaskStates":{"t":{"State":"pending"}}},{"NodeID":"n3","DesiredStatus":"stop"}]`,
		"/v1/job/a b": `{"ID":"a b","Constraints":[{"LTarget":"${attr.vip.web}"}],"TaskGroups":[{"Count":2,"Update":{"MaxParallel":1},` +
			`"Networks":[{"Mode":"bridge","ReservedPorts":[{"Value":80}]}],"Tasks":[{"Name":"d","Driver":"docker","Config":{"ports":["http"]}},` +
			`{"Name":"h","Driver":"docker","Config":{"ports":["http"],"network_mode":"host"}},{"Name":"g","Driver":"vip"}]}]}`,
		"/v1/job/a b/allocations": `[]`,
	})
	list := JobList{Client: client}
	jobs, err := list.Jobs(t.Context())
	if err != nil || len(jobs) != 2 {
		t.Fatal(jobs, err)
	}
	if got := fmt.Sprint(jobs[0].Watcher.Name, jobs[0].Watcher.Watch, jobs[0].Nodes); got != "t[watch -dry-run] map[n1:true n2:false]" {
		t.Errorf("the watcher is %s", got)
	}
	g := jobs[1].Groups[0]
	if got := fmt.Sprint(g.Count, g.Update.MaxParallel, g.Bridged, g.Needs.Ports, g.Tasks[0].MapsPorts, g.Tasks[1].MapsPorts); got != "2 1 true [{default 80}] true false" {
		t.Errorf("the group is %s", got)
	}

	requests.Store(0)
	if _, err := list.Jobs(t.Context()); err != nil || requests.Load() != 3 {
		t.Errorf("with no change it made %d requests, want the list and two of allocations: %v", requests.Load(), err)
	}
}

func decodeJob(data []byte) (Job, error) {
	var w wireJob
	err := json.Unmarshal(data, &w)
	return w.job(), err
}

func TestEveryGroupWithARunOrAShareTaskCountsButTheWatchers(t *testing.T) {
	const share = `{"Name":"vip","Driver":"vip","Config":{"share":true}}`
	job, err := decodeJob([]byte(`{"TaskGroups":[` +
		`{"Name":"watcher","Tasks":[` + share + `,{"Name":"w","Config":{"command":"/opt/nomad-vip","args":["watch"]}}]},` +
		`{"Name":"other","Tasks":[{}]},{"Name":"scripted","Tasks":[` + share + `]},{"Name":"ingress","Tasks":[{"Config":{"command":"/opt/nomad-vip","args":["run","web","--","true"]}}]}]}`))
	if err != nil || len(job.Groups) != 2 || job.Groups[0].Name != "scripted" || job.Groups[1].Name != "ingress" || job.Watcher.Name != "w" {
		t.Errorf("got %+v, %v", job, err)
	}
}

func TestAGroupsDetailsAreRead(t *testing.T) {
	job, err := decodeJob([]byte(`{"TaskGroups":[{"MaxClientDisconnect":60000000000,"PreventRescheduleOnLost":true,"Disconnect":null,` +
		`"Networks":[{"Mode":"bridge","Hostname":"h"}],"Services":[{"Name":"s","TaskName":"a","Checks":[{"OnUpdate":"ignore","CheckRestart":{"Limit":3}}]}],` +
		`"Tasks":[{"Name":"a","Driver":"vip","Kind":"connect-proxy:s"},{"Name":"b","Driver":"docker","KillTimeout":1000000000,` +
		`"Config":{"entrypoint":["/bin/true"],"network_mode":"host"},"Services":[{"Name":"t","Address":"x","Checks":[{"Type":"script","CheckRestart":null}]}]}]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	want := model.Group{
		Bridged: true, Hostname: "h", Submitted: time.Unix(0, 0), StopTime: time.Second, Needs: model.Needs{Drivers: []string{"vip", "docker"}, NetworkMode: "bridge"},
		Disconnect: model.Disconnect{LostAfter: time.Minute, NoReplacement: true},
		Tasks:      []model.Task{{Name: "a", Driver: "vip", OwnNetwork: true, ConnectProxy: true}, {Name: "b", Driver: "docker", KillTimeout: time.Second, DoesNothing: true}},
		Checks:     []model.Check{{Service: "s", Task: "a", Restarts: true, IgnoredOnUpdate: true}, {Service: "t", Task: "b", Address: "x", Script: true}},
	}
	if diff := cmp.Diff(want, job.Groups[0]); diff != "" {
		t.Error(diff)
	}
}

func TestServersAreTheLiveOnesOfThisRegion(t *testing.T) {
	client, _ := cannedAgent(t, map[string]string{"/v1/agent/members": `{"ServerRegion":"eu","Members":[` +
		`{"Name":"a","Status":"alive","Tags":{"region":"eu","build":"1.11.2","rpc_addr":"192.0.2.1"}},` +
		`{"Name":"b","Status":"left","Tags":{"region":"eu"}},{"Name":"c","Status":"alive","Tags":{"region":"us"}}]}`})
	if servers, err := client.Servers(t.Context()); fmt.Sprint(servers) != "[{a 1.11.2 192.0.2.1}]" || err != nil {
		t.Error(servers, err)
	}
}

func TestAgentReadsPluginBlocks(t *testing.T) {
	client, _ := cannedAgent(t, map[string]string{"/v1/agent/self": `{"config":{"Plugins":[{"Name":"x","Config":{"vips":1}},` +
		`{"Name":"nomad-vip","Config":{"vips":["a=192.0.2.1"],"keepalived_conf":"/k","track_dir":"/t","require_keepalived":false}}]}}`})
	agent, err := client.Agent(t.Context())
	want := []PluginBlock{{Label: "x"}, {"nomad-vip", source.Settings{VIPs: []string{"a=192.0.2.1"}, KeepalivedConf: "/k", RequireKeepalived: new(false)}, "/t"}}
	if diff := cmp.Diff(want, agent.Plugins); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestJobGrantsJoinTheBoundPolicies(t *testing.T) {
	const bound, both = `"JobACL":{"Namespace":"default","JobID":"nomad-vip"}`, `"Capabilities":["read-job","alloc-lifecycle"]`
	answers := map[string]string{
		"/v1/acl/token/self": `{"Type":"management"}`,
		"/v1/acl/policies":   `[{"Name":"a"},{"Name":"b"},{"Name":"unbound"}]`,
		"/v1/acl/policy/a":   `{` + bound + `,"RulesJSON":{"Namespaces":[{"Name":"*",` + both + `},{"Name":"prod-*","Capabilities":["read-job"]}]}}`,
		"/v1/acl/policy/b": `{` + bound + `,"RulesJSON":{"Namespaces":[{"Name":"prod-eu",` + both + `},` +
			`{"Name":"vault","Capabilities":["deny","read-job","alloc-lifecycle"]}]}}`,
		"/v1/acl/policy/unbound": `{"RulesJSON":{"Node":{"Policy":"write"}}}`,
	}
	client, _ := cannedAgent(t, answers)
	job := model.JobID{Namespace: "default", Name: "nomad-vip"}
	grants, err := client.JobGrants(t.Context(), job)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{ruleNodeRead, ruleLifecycle("prod-us"), ruleLifecycle("vault")}
	if got := grants.Lacks([]string{"default", "prod-eu", "prod-us", "vault"}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	answers["/v1/acl/token/self"] = `{"Type":"client"}`
	if grants, err := client.JobGrants(t.Context(), job); grants != nil || err == nil {
		t.Errorf("a client token sees only its own policies, yet got %v", grants)
	}
}
