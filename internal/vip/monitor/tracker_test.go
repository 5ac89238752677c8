package monitor

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// step is a read of the kernel, after the source has said what keepalived runs if edit is given.
// The host ends in "edited" while the source has doubts.
type step struct {
	ms               int
	edit, host, want string
}

// describe gives each State as "VIP REASON [gained] SINCE", in milliseconds.
func describe(r *vip.Reading) string {
	if r == nil {
		return "no answer"
	}
	var out []string
	for _, s := range r.States {
		text := strings.TrimSuffix(viptest.Specs([]vip.VIP{s.VIP}), "!") + " " + string(s.Reason)
		if s.Gained {
			text += " gained"
		}
		out = append(out, fmt.Sprint(text, " ", s.Since.Sub(epoch).Milliseconds()))
	}
	return strings.Join(out, "; ")
}

func TestTracker(t *testing.T) {
	const a, b = "a=::a!", "b=::b!"
	for name, steps := range map[string][]step{
		"only an arrival is a gain": {
			{0, a, "::a@eth0 ::b@eth0 vrrp=1", "a=::a held 0"},
			{1, "", "::a@unplugged ::b@eth0 vrrp=1", "a=::a no_carrier 1"},
			{2, "", "::b@eth0 vrrp=1", "a=::a absent 1"},
			{3, "", "::a@eth0 ::b@eth0 vrrp=1", "a=::a held gained 3"},
			{4, a + " " + b, "::a@eth1 ::b@eth0 vrrp=1", "a=::a held gained 3; b=::b held 4"},
		},
		"keepalived is killed": {
			{0, a + " b=::b", "::a@eth0 ::b@eth0 vrrp=1", "a=::a held 0; b=::b held 0"},
			{1000, "", "::a@eth0 ::b@eth0", "a=::a held 0; b=::b held 0"},
			{1400, "", "::a@eth0 ::b@eth0", "a=::a orphaned 1400; b=::b held 0"},
			{2000, "", "::b@eth0 vrrp=2", "a=::a absent 1400; b=::b held 0"},
		},
		"each reload gets the whole grace": {
			{0, a, "::a@eth0 vrrp=1", "a=::a held 0"},
			{100, "", "::a@eth0", "a=::a held 0"},
			{400, "", "::a@eth0 vrrp=2", "a=::a held 0"},
			{600, "", "::a@eth0", "a=::a held 0"},
			{900, "", "::a@eth0 vrrp=3", "a=::a held 0"},
		},
		"a start during a reload waits for its end": {
			{0, a, "::a@eth0", "no answer"},
			{100, "", "::a@eth0 vrrp=1", "a=::a held 100"},
		},
		"an orphan found at the start is never held": {
			{0, a, "::a@eth0", "no answer"},
			{400, "", "::a@eth0", "a=::a orphaned 400"},
		},
		"an address added with no keepalived is never held": {
			{0, a, "", "a=::a absent 0"},
			{1, "", "::a@eth0", "a=::a orphaned 0"},
		},
		"an address changes in a reload": {
			{0, a, "::a@eth0 vrrp=1", "a=::a held 0"},
			{1000, "", "vrrp=1 edited", "a=::a held 0"},
			{1001, "", "::b@eth0 edited", "a=::a held 0"},
			{1003, "", "::b@eth0 vrrp=2 edited", "a=::a held 0"},
			{2400, "", "::b@eth0 vrrp=2 edited", "a=::a held 0"},
			{2500, "a=::b!", "::b@eth0 vrrp=2", "a=::b held 0"},
		},
		"a failover ahead of the reload is late by the short grace": {
			{0, a, "::a@eth0 vrrp=1", "a=::a held 0"},
			{1000, "", "vrrp=1 edited", "a=::a held 0"},
			{1400, "", "vrrp=1 edited", "a=::a absent 1400"},
		},
		"a loss that no edit explains counts at once": {
			{0, a + " " + b, "::a@eth0 ::b@eth0 vrrp=1", "a=::a held 0; b=::b held 0"},
			{1, "", "::b@eth0 vrrp=2", "a=::a absent 1; b=::b held 0"},
			{2, "", "", "a=::a absent 1; b=::b absent 2"},
		},
		"a source that has hung is not waited for": {
			{0, a, "::a@eth0 vrrp=1", "a=::a held 0"},
			{1000, "", "vrrp=2 edited", "a=::a held 0"},
			{3000, "", "vrrp=2 edited", "a=::a absent 3000"},
		},
		"a gain during a reload counts at once": {
			{0, a, "vrrp=1", "a=::a absent 0"},
			{1000, "", "::a@eth0 vrrp=2", "a=::a held gained 1000"},
		},
	} {
		t.Run(name, func(t *testing.T) { play(t, &tracker{}, steps) })
	}
}

type doubts bool

func (d doubts) Doubts(vip.VIP) bool { return bool(d) }

func play(t *testing.T, tr *tracker, steps []step) {
	t.Helper()
	for _, s := range steps {
		if s.edit != "" {
			tr.declared = vip.Declaration{VIPs: viptest.MustParse(s.edit), Origin: "k.conf", LoadedBy: hostWith(s.host).VRRP}
		}
		host, edited := strings.CutSuffix(s.host, " edited")
		tr.doubter = doubts(edited)
		r, _ := tr.observe(hostWith(host), epoch.Add(time.Duration(s.ms)*time.Millisecond))
		if got := describe(r); got != s.want {
			t.Fatalf("at %d ms: got %q, want %q", s.ms, got, s.want)
		}
	}
}

func TestARenameIsNoMove(t *testing.T) {
	var tr tracker
	play(t, &tr, []step{{0, "a=::a!", "vrrp=1", "a=::a absent 0"}, {1, "", "::a@eth0 vrrp=1", "a=::a held gained 1"}})
	tr.declared.VIPs[0].Name, tr.declared.VIPs[0].FormerNames = "b", []string{"a"}
	play(t, &tr, []step{{2, "", "::a@eth0 vrrp=1", "b=::a held gained 1"}})
}

func TestTrackerAsksForTheReadsItNeeds(t *testing.T) {
	tr := tracker{declared: vip.Declaration{VIPs: viptest.MustParse("a=::a! b=::b!")}}
	h := hostWith("::a@eth0 ::c@eth1 vrrp=1")
	if _, again := tr.observe(h, epoch); again != 0 || !tr.dependsOnVRRP() {
		t.Errorf("a holder reads again after %v, and polls keepalived: %t", again, tr.dependsOnVRRP())
	}
	ips, links := tr.concerns(h)
	if len(ips) != 2 || !ips[netip.MustParseAddr("::a")] || len(links) != 1 || !links[2] {
		t.Errorf("the urgent events are those of %v and %v", ips, links)
	}
	if _, again := tr.observe(hostWith("::a@eth0"), epoch); again == 0 || vrrpPoll+again >= time.Second {
		t.Errorf("an orphan counts for %v + %v, want under a second", vrrpPoll, again)
	}
	if tr.observe(hostWith("vrrp=1"), epoch); tr.dependsOnVRRP() {
		t.Error("a backup polls keepalived")
	}
}
