package inspect

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func troubled() Status {
	c := candidates(2)
	claim(&c, "n1", longAgo)
	moved(&c, 1, 0, longAgo, vip.CauseDrain)
	c.Nodes[1].Eligible, c.Jobs[0].Nodes["id-n2"] = false, false
	allocate(&c, follower(), "n2", longAgo, "running")
	return c.Status()
}

func TestStatusText(t *testing.T) {
	const want = `VIP  STATE  HOLDER  SINCE                          ADDRESSES    OTHER CANDIDATES
web  held   n1      2026-01-02T02:00:00Z (1h0m0s)  192.0.2.100  n2 (ineligible, no watcher)

VIP  FAILOVER   TO  STEERING  LAST MOVE
web  not_ready  n2  off       1h0m0s ago from n2 to n1 (drain)

JOB  GROUP  WAY     NODE  ALLOCATION  STATE  REASON
app  app    follow  n2    app-n2      stuck  misplaced

problem: VIP web: no candidate is ready to take over: n2 (it is ineligible)
problem: job app: no watcher runs on n2 to move it
`
	if diff := cmp.Diff(want, troubled().Text(now, false)); diff != "" {
		t.Error(diff)
	}
	coloured := troubled().Text(now, true)
	if bare := regexp.MustCompile("\x1b\\[..m").ReplaceAllString(coloured, ""); bare != want || bare == coloured {
		t.Errorf("colour must be added and move nothing:\n%s", coloured)
	}
}

// Users' scripts read these names.
func TestTheJSONIsStable(t *testing.T) {
	const want = `{"ok":false,"vips":[{"name":"web","addresses":["192.0.2.100"],"state":"held","holders":["n1"],` +
		`"since":"2026-01-02T02:00:00Z","since_exact":true,"consul_holder":"n1","candidates":[` +
		`{"node":"n1","node_id":"id-n1","state":"ready","held":true,"claimed":true,"stale":false,"watcher":"running",` +
		`"silent":false,"keepalived":"running","priority":150,"steering":"off","readiness":"","obstacles":[]},` +
		`{"node":"n2","node_id":"id-n2","state":"ineligible","held":false,"claimed":false,"stale":false,"watcher":"missing",` +
		`"silent":false,"keepalived":"running","priority":140,"steering":"off","readiness":"not_ready","obstacles":["it is ineligible"]}],"detail":"",` +
		`"failover":{"state":"not_ready","to":["n2"]},"last_move":{"at":"2026-01-02T02:00:00Z","from":"n2","to":"n1","cause":"drain"},"pinned":"","paused":false}],` +
		`"jobs":[{"namespace":"default","job":"app","group":"app","way":"follow","node":"n2","allocation":"app-n2","state":"stuck",` +
		`"reason":"misplaced","detail":"no watcher runs on n2 to move it"}],"leases":[],` +
		`"problems":["VIP web: no candidate is ready to take over: n2 (it is ineligible)","job app: no watcher runs on n2 to move it"],` +
		`"notes":[],"problem_codes":["no_ready_candidate","misplaced"]}`
	if diff := cmp.Diff(want+"\n", page.JSON(troubled(), "")); diff != "" {
		t.Error(diff)
	}
}

func TestNamesCannotDisturbATerminal(t *testing.T) {
	const name = unprintableName
	c := healthy()
	g := constrained("${attr.vip.mail.held}", "=", "true")
	g.Job.Name, g.Job.Namespace, g.Name, c.Nodes[0].Name = name, name, name, name
	register(&c, g)
	claim(&c, name, longAgo)
	s := c.Status()
	requirePrintable(t, s.Text(now, false), page.JSON(s, " "))
	var decoded Status
	if err := json.Unmarshal([]byte(page.JSON(s, "")), &decoded); err != nil || decoded.Jobs[0].Job != name {
		t.Errorf("the JSON lost the name: %+v, %v", decoded.Jobs, err)
	}
}
