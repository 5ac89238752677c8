package inspect

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestLinesToPasteStandAlone(t *testing.T) {
	h := healthyHost()
	steering(vip.SteeringUntracked)(&h)
	const want = "reload keepalived:\n    # Above vrrp_instance web (k.conf:1), add:\n"
	if text := h.Diagnosis().Text(false); !strings.Contains(text, want) || !strings.Contains(text, "\n    track_file web {\n        file /track/web\n") {
		t.Errorf("got\n%s", text)
	}
}

func TestDiagnosisText(t *testing.T) {
	h := healthyHost()
	h.Agent.Server, h.Self.Driver.Healthy = true, false
	text := h.Diagnosis().Text(false)
	for _, want := range []string{
		"broken: plugin_unhealthy\n  seen: node n1: its vip driver", "\n\nadvice: slow_leader_failover\n", "\n  fix:  set failover",
		"\n\nnot checked: no_vips, watcher_failing, steering_off, unknown_vip, copy_missing: mend plugin_unhealthy first\n",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in\n%s", want, text)
		}
	}
}

// Users' scripts read these names.
func TestTheDiagnosisJSONIsStable(t *testing.T) {
	h := healthyHost()
	h.Unread, h.Self.Driver.Healthy = []Gap{{"a", "b"}}, false
	d := h.Diagnosis()
	d.Findings[0].Evidence, d.Findings[0].Fix, d.NotChecked = "e", "f", d.NotChecked[:1]
	for got, want := range map[string]string{
		page.JSON(d, ""): `{"ok":false,"findings":[{"code":"plugin_unhealthy","severity":"broken","evidence":"e","fix":"f"}],` +
			`"not_checked":[{"what":"a","why":"b"}]}`,
		page.JSON(healthyHost().Diagnosis(), ""): `{"ok":true,"findings":[],"not_checked":[]}`,
	} {
		if diff := cmp.Diff(want+"\n", got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestNamesInADiagnosisCannotDisturbATerminal(t *testing.T) {
	const name = unprintableName
	h := healthyHost()
	g := constrained("${attr.vip.mail.held}", "=", "true")
	g.Job.Name, g.Job.Namespace, g.Name, h.Nodes[0].Name = name, name, name, name
	register(&h, g)
	h.Unread = []Gap{{name, name}}
	d := h.Diagnosis()
	requirePrintable(t, d.Text(false), page.JSON(d, " "))
}
