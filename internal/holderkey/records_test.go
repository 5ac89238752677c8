package holderkey

import (
	"net/http"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// claimFormat1 is in users' clusters and scripts. Every later release must read it.
const claimFormat1 = `{"format":1,"node":"n1","node_id":"id1","addresses":["192.0.2.100","2001:db8::100"],` +
	`"interface":"eth0","since":"2026-01-02T03:04:05.678Z"}`

func TestClaimFormat1(t *testing.T) {
	want := Claim{
		Format: 1, Node: "n1", NodeID: "id1", Interface: "eth0", Since: time.Date(2026, 1, 2, 3, 4, 5, 678e6, time.UTC),
		Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.100"), netip.MustParseAddr("2001:db8::100")},
	}
	for _, text := range []string{claimFormat1, `{"added_later":[1],` + claimFormat1[1:]} {
		if got, err := DecodeClaim(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	want.Format, want.Since = 0, want.Since.Add(time.Microsecond).In(time.FixedZone("", 3600))
	if got := want.Encode(); got != claimFormat1 {
		t.Errorf("it is written as %s", got)
	}
}

func TestRecordsAreSortedOutFromOtherKeys(t *testing.T) {
	c := newCanned(t, http.StatusOK, `[
	  {"Key": "ops/vip/web/holder", "Value": "bjE=", "Session": "s1", "ModifyIndex": 5},
	  {"Key": "ops/vip/web/nodes/n1", "Value": "e30=", "Session": "s1", "ModifyIndex": 6},
	  {"Key": "ops/vip/web/nodes/rack 1/nodes/é?", "Value": null, "Session": "s2", "ModifyIndex": 7},
	  {"Key": "ops/vip/by-hand/holder", "Value": "bjI=", "ModifyIndex": 8},
	  {"Key": "ops/vip/"}, {"Key": "ops/vip/README"}, {"Key": "ops/vip/db/nodes/"}, {"Key": "ops/vip/staging/web/holder"}]`)
	got, index, err := c.store(t, "ops/vip").Records(t.Context(), remote.Block{Index: 4, Wait: time.Second})
	if err != nil || index != 42 || c.asked().url != "/v1/kv/ops/vip/?index=4&recurse=&wait=1000ms" {
		t.Fatalf("asked %s: index %d, error %v", c.asked().url, index, err)
	}
	want := map[string]Record{
		"web": {Holder: Key{Index: 5, Session: "s1", Node: "n1", Value: "n1"}, Claims: map[string]Key{
			"n1":              {Index: 6, Session: "s1", Node: "n1", Value: "{}"},
			"rack 1/nodes/é?": {Index: 7, Session: "s2", Node: "rack 1/nodes/é?"},
		}},
		"by-hand": {Holder: Key{Index: 8, Node: "n2", Value: "n2"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
