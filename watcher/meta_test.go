package watcher

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// newMetaWriter returns a watcher on a node with stale meta.
func newMetaWriter(t *testing.T) (*rig, *fakeNomad) {
	r, nomad := newFollower(t)
	for key, value := range map[string]string{"vip.held": "true", "vip.old.held": "true", "vip.owner": "ops", "rack": "r1"} {
		nomad.meta[key] = &value
	}
	return r, nomad
}

func (n *fakeNomad) metaText() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(n.meta)) {
		if value := n.meta[key]; value != nil {
			pairs = append(pairs, key+"="+*value)
		}
	}
	return "[" + strings.Join(pairs, " ") + "]"
}

func TestMetaIsCorrectedAndTheUsersOwnKept(t *testing.T) {
	r, nomad := newMetaWriter(t)
	r.readings.Set(vip.Reading{States: []vip.State{absent("web")}, HostAddresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}})
	r.start(r.writeMeta)
	awaitText(t, "meta", nomad.metaText, "[rack=r1 vip.held=false vip.owner=ops vip.web.address=192.0.2.100 "+
		"vip.web.addresses=192.0.2.100 vip.web.held=false vip.web.require_keepalived=false]")

	r.read(absent("web")) // every write would be a node update
	nomad.awaitCalls(t, "GET /v1/client/metadata", 2)
	r.read(gaining("web"))
	awaitText(t, "meta", nomad.metaText, "vip.web.held=true")
	nomad.expectCalls(t, "POST", 2)
}

func TestMetaIsRetriedAfterADenial(t *testing.T) {
	r, nomad := newMetaWriter(t)
	nomad.inject("POST", deny)
	r.read(absent("web"))
	r.start(r.writeMeta)
	nomad.awaitCalls(t, "POST", 3)
	r.expectLoggedOnce(`add node { policy = \"write\" }`)
	nomad.inject("POST", nil)
	awaitText(t, "meta", nomad.metaText, "vip.held=false")
}

func TestBrokenConfigAtStartLeavesMeta(t *testing.T) {
	yes := "true"
	current := map[string]*string{"vip.held": &yes, "vip.web.held": &yes}
	if changes := metaChanges(current, &vip.Reading{Partial: true}); len(changes) > 0 {
		t.Errorf("it changes %q, though nothing is known of the VIP", slices.Sorted(maps.Keys(changes)))
	}
}

func TestDryRunWritesNoMeta(t *testing.T) {
	r, nomad := newMetaWriter(t)
	r.DryRun = true
	r.read(absent("web"))
	r.start(r.writeMeta)
	r.awaitLog("dry run: would change node meta")
	for passes := 2; passes <= 3; passes++ {
		r.read(absent("web"))
		nomad.awaitCalls(t, "GET /v1/client/metadata", passes)
	}
	r.expectLoggedOnce("would change")
	nomad.expectCalls(t, "POST", 0)
}
