package plugin

import (
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

// nodeModel applies fingerprints as Nomad does: a key that is left out stays,
// and an empty one is deleted only if the fingerprint before had a value for it.
type nodeModel struct {
	*stream[wire.NodeReport]
	attrs map[string]string
	last  *wire.NodeReport
}

func fingerprints(t *testing.T, d *driver, attrs map[string]string) *nodeModel {
	n := &nodeModel{stream: open(t, d.Fingerprint), attrs: map[string]string{}}
	maps.Copy(n.attrs, attrs)
	return n
}

// expect takes one fingerprint.
func (n *nodeModel) expect(t *testing.T, health wire.NodeReport_Health, description string) {
	t.Helper()
	time.Sleep(takeover)
	report := n.only(t)
	if report.GetHealth() != health || report.GetDescription() != description {
		t.Fatalf("got %v, want %s: %s", report, health, description)
	}
	for key, value := range report.Attributes {
		n.attrs[key] = value.GetText()
		if value.GetText() == "" && n.last.GetAttributes()[key].GetText() != "" {
			delete(n.attrs, key)
		}
	}
	n.last = report
}

func (n *nodeModel) expectAttributes(t *testing.T, words string) {
	t.Helper()
	r := reading(words)
	want := attribute.Of(&r)
	want["driver.vip.version"], want[attribute.Advised], want[attribute.SteerNamespaces] = "1.2.3", "false", ","
	want[hostreport.Attribute] = "{}"
	got := maps.Clone(n.attrs)
	maps.DeleteFunc(got, func(key, value string) bool { return value == "{}" && strings.HasSuffix(key, ".standing") })
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}

func (n *nodeModel) expectSilence(t *testing.T) {
	t.Helper()
	time.Sleep(time.Hour)
	if report := n.only(t); report != nil {
		t.Fatalf("a needless fingerprint: %v", report)
	}
}

const healthy, unhealthy = wire.NodeReport_HEALTHY, wire.NodeReport_UNHEALTHY

func TestFingerprintIsSentAtOnceAndOnEachChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var k fakeHost
		k.show(reading("-web -db"))
		node := fingerprints(t, newDriver("1.2.3", nil, k.watch), nil)
		node.expect(t, healthy, "holds no VIP")
		node.expectAttributes(t, "-web -db")

		k.show(reading("+web +db"))
		node.expect(t, healthy, "holds web, db")
		k.show(reading("+web +db unknown"))
		node.expectSilence(t)

		k.show(reading("+web -db broken"))
		node.expect(t, healthy, "holds web; keepalived.conf:3: unbalanced braces")
		node.expectAttributes(t, "+web -db broken")
	})
}

func TestUnreadableKernelDoesNotHoldUpTheAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var k fakeHost
		node := fingerprints(t, newDriver("1.2.3", nil, k.watch), nil)
		time.Sleep(firstAnswer)
		node.expect(t, unhealthy, "cannot read this host's addresses")
		if len(node.attrs) > 0 {
			t.Errorf("it guessed %v", node.attrs)
		}
		node.expectSilence(t)
		k.show(reading("+web"))
		node.expect(t, healthy, "holds web")
	})
}

func TestRemovedVIPTurnsFalseAndIsThenDeleted(t *testing.T) {
	for name, restart := range map[string]bool{"live": false, "while the plugin was down": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				k := &fakeHost{}
				before := reading("+old -web")
				k.show(before)
				node := fingerprints(t, newDriver("1.2.3", nil, k.watch), nil)
				node.expect(t, healthy, "holds old")
				if restart {
					k = &fakeHost{}
					node = fingerprints(t, newDriver("1.2.3", before.VIPs(), k.watch), node.attrs)
				}

				k.show(reading("-web"))
				node.expect(t, healthy, "holds no VIP")
				node.expectAttributes(t, "-old -web")
				time.Sleep(deletionDelay)
				node.expect(t, healthy, "holds no VIP")
				node.expectAttributes(t, "-web")
				node.expectSilence(t)

				k.show(reading("+web")) // sent empty again, a key would be stored so
				node.expect(t, healthy, "holds web")
				node.expectAttributes(t, "+web")
			})
		})
	}
}

func TestVIPThatReturnsInTimeIsNotDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var k fakeHost
		node := fingerprints(t, newDriver("1.2.3", nil, k.watch), nil)
		for _, step := range [][2]string{{"+web", "holds web"}, {"", "holds no VIP"}, {"+web", "holds web"}} {
			k.show(reading(step[0]))
			node.expect(t, healthy, step[1])
		}
		node.expectSilence(t)
		node.expectAttributes(t, "+web")
	})
}
