package report

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

func troubled() Status {
	c := candidates(2)
	c.claim("n1", longAgo)
	c.moved(1, 0, longAgo, vip.CauseDrain)
	c.Nodes[1].Eligible, c.Jobs[0].Nodes["id-n2"] = false, false
	c.allocate(follower(), "n2", longAgo, "running")
	return Judge(c)
}

func TestStatusText(t *testing.T) {
	const want = `VIP  STATE  HOLDER  SINCE                          ADDRESSES    OTHER CANDIDATES
web  held   n1      2026-01-02T02:00:00Z (1h0m0s)  192.0.2.100  n2 (ineligible, no watcher)

VIP  FAILOVER   TO  LAST MOVE
web  not_ready  n2  1h0m0s ago from n2 to n1 (drain)

JOB  GROUP  WAY     NODE  ALLOCATION  STATE  REASON
app  app    follow  n2    on-n2       stuck  misplaced

problem: VIP web: no candidate is ready to take over: n2 (it is ineligible)
problem: job app: no watcher runs on n2 to stop it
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
	h := healthyHost()
	h.Unread, h.Self.Driver.Healthy = []Gap{{"a", "b"}}, false
	d := Diagnose(h)
	d.Findings[0].Evidence, d.Findings[0].Fix, d.NotChecked = "e", "f", d.NotChecked[:1]
	for got, want := range map[string]string{
		JSON(troubled(), ""): `{"ok":false,"vips":[{"name":"web","addresses":["192.0.2.100"],"state":"held","holders":["n1"],` +
			`"since":"2026-01-02T02:00:00Z","since_exact":true,"consul_holder":"n1","candidates":[` +
			`{"node":"n1","node_id":"id-n1","state":"ready","held":true,"claimed":true,"stale":false,"watcher":"running",` +
			`"silent":false,"keepalived":"running","priority":150,"steering":"off","readiness":"","obstacles":[]},` +
			`{"node":"n2","node_id":"id-n2","state":"ineligible","held":false,"claimed":false,"stale":false,"watcher":"missing",` +
			`"silent":false,"keepalived":"running","priority":140,"steering":"off","readiness":"not_ready","obstacles":["it is ineligible"]}],"detail":"",` +
			`"failover":{"state":"not_ready","to":["n2"]},"last_move":{"at":"2026-01-02T02:00:00Z","from":"n2","to":"n1","cause":"drain"}}],` +
			`"jobs":[{"namespace":"default","job":"app","group":"app","way":"follow","node":"n2","allocation":"on-n2","state":"stuck",` +
			`"reason":"misplaced","detail":"no watcher runs on n2 to stop it"}],` +
			`"problems":["VIP web: no candidate is ready to take over: n2 (it is ineligible)","job app: no watcher runs on n2 to stop it"],` +
			`"notes":[],"problem_codes":["no_ready_candidate","misplaced"]}`,
		JSON(d, ""): `{"ok":false,"findings":[{"code":"plugin_unhealthy","severity":"broken","evidence":"e","fix":"f"}],` +
			`"not_checked":[{"what":"a","why":"b"}]}`,
		JSON(Diagnose(healthyHost()), ""): `{"ok":true,"findings":[],"not_checked":[]}`,
	} {
		if diff := cmp.Diff(want+"\n", got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestNamesCannotDisturbATerminal(t *testing.T) {
	const name = "a\x1b[2J\t\n\r\x7f\u009b\u202e\U000e0001z"
	h := healthyHost()
	g := constrained("${attr.vip.mail.held}", "=", "true")
	g.Job.Name, g.Job.Namespace, g.Name, h.Nodes[0].Name = name, name, name, name
	h.register(g)
	h.claim(name, longAgo)
	h.Unread = []Gap{{name, name}}
	status, diagnosis := Judge(h.Cluster), Diagnose(h)
	for _, text := range []string{status.Text(now, false), diagnosis.Text(false), JSON(status, " "), JSON(diagnosis, " ")} {
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || strings.Contains(text, "\n\\r") {
			t.Errorf("not printable: %q", text)
		}
	}
	var decoded Status
	if err := json.Unmarshal([]byte(JSON(status, "")), &decoded); err != nil || decoded.Jobs[0].Job != name {
		t.Errorf("the JSON lost the name: %+v, %v", decoded.Jobs, err)
	}
}
