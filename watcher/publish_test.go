package watcher

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// newPublisher returns the watcher of node n1. Its first session is session-1.
func newPublisher(t *testing.T) (*rig, *fakeConsul) {
	t.Parallel()
	consul, store := newConsul(t)
	r := newRig(t, Config{Consul: store})
	r.identify("id1", "n1")
	return r, consul
}

func TestKeysComeAndGoWithTheVIP(t *testing.T) {
	r, consul := newPublisher(t)
	consul.put("web/holder", "n2", "theirs")
	consul.put("web/nodes/n2", "{}", "theirs")
	r.start(r.publish)

	r.read(gaining("web"))
	consul.await(t, "web/holder", "n1 by session-1")
	consul.await(t, "web/nodes/n1", `"node":"n1","node_id":"id1","addresses":["192.0.2.100"],"interface":"eth0"`)
	r.awaitMetric(`nomad_vip_conflicts_total{vip="web"} 1`)
	r.awaitMetric(`nomad_vip_publish_duration_seconds_count 1`)

	r.read(absent("web"))
	consul.await(t, "web/holder", "absent")
	consul.await(t, "web/nodes/n1", "absent")
	consul.await(t, "web/nodes/n2", "{} by theirs")

	r.read(gaining("web"))
	consul.await(t, "web/holder", "n1 by session-1")
	r.read() // no longer declared
	consul.await(t, "web/holder", "absent")
}

func TestAVIPThatLeftDuringASlowCallIsNotWritten(t *testing.T) {
	r, consul := newPublisher(t)
	consul.put("web/holder", "n2", "theirs")
	release := make(chan struct{})
	consul.inject("PUT /v1/session/create", hangUntil(release))
	r.read(gaining("web"))
	r.start(r.publish)
	consul.awaitCalls(t, "PUT /v1/session/create", 1)

	r.read(absent("web"))
	close(release)
	r.awaitMetric(`nomad_vip_claims{vip="web"} 0`)
	consul.expectCalls(t, "PUT /v1/txn", 0)
	consul.await(t, "web/holder", "n2 by theirs")
}

// A Consul without a leader holds a call, and may carry it out after its caller has given up.
func TestWriteThatLandsAfterTheVIPHasLeftIsWithdrawn(t *testing.T) {
	r, consul := newPublisher(t)
	consul.put("web/holder", "n2", "theirs")
	r.read(absent("web"))
	r.start(r.publish)
	r.awaitMetric(`nomad_vip_claims{vip="web"} 0`)

	consul.put("web/holder", "n1", "session-1")
	consul.put("web/nodes/n1", "{}", "session-1")
	consul.await(t, "web/holder", "absent")
	consul.await(t, "web/nodes/n1", "absent")
}

func TestTwoHoldersDoNotFight(t *testing.T) {
	r, consul := newPublisher(t)
	r.read(gaining("web"))
	r.start(r.publish)
	consul.await(t, "web/holder", "n1 by session-1")

	consul.put("web/holder", "n2", "theirs")
	consul.put("web/nodes/n2", "{}", "theirs")
	r.awaitMetric(`nomad_vip_claims{vip="web"} 2`)
	consul.expectCalls(t, "PUT /v1/txn", 1)

	// When a partition heals, the old holder's kernel has nothing to tell.
	consul.endSession("theirs")
	consul.await(t, "web/holder", "n1 by session-1")
}

func TestStartingIsNotGaining(t *testing.T) {
	r, consul := newPublisher(t)
	consul.put("kept/holder", "n1", "earlier")
	consul.put("kept/nodes/n1", `{"format":1,"node":"n1","since":"2020-01-02T03:04:05Z"}`, "earlier")
	consul.put("lost/holder", "n1", "earlier")
	consul.put("split/holder", "n2", "theirs")
	r.read(holding("kept"), absent("lost"), holding("split"))
	r.start(r.publish)

	consul.await(t, "kept/nodes/n1", `"since":"2020-01-02T03:04:05Z"} by session-1`)
	consul.await(t, "lost/holder", "absent")
	r.awaitMetric(`nomad_vip_claims{vip="split"} 1`)
	consul.await(t, "kept/holder", "n1 by session-1")
	consul.await(t, "split/holder", "n2 by theirs")
	consul.change(func() {
		if got := strings.Join(consul.deleted, " "); got != "nomad-vip/lost/holder" {
			t.Errorf("these keys were absent for a time: %s", got)
		}
	})
}

func TestBrokenConfigAtStartDeletesNoKey(t *testing.T) {
	r, consul := newPublisher(t)
	consul.put("web/holder", "n1", "earlier")
	r.readings.Set(vip.Reading{States: []vip.State{holding("listed")}, Partial: true})
	r.start(r.publish)
	r.awaitMetric(`nomad_vip_claims{vip="listed"} 1`)
	if got := consul.get("web/holder"); got != "n1 by earlier" {
		t.Fatalf("the holder is %s, though nothing is known of the VIP", got)
	}
	r.read(holding("listed"), holding("web"))
	consul.await(t, "web/holder", "n1 by session-1")
}

func TestKeysMoveToTheNameThatNomadGives(t *testing.T) {
	r, consul := newPublisher(t)
	consul.put("web/holder", "rack 1/é", "earlier")
	r.read(holding("web"))
	r.start(r.publish)
	r.awaitMetric(`nomad_vip_claims{vip="web"} 1`)

	r.identify("id1", "rack 1/é")
	consul.await(t, "web/nodes/rack 1/é", "by session-1")
	consul.await(t, "web/nodes/n1", "absent")
	consul.await(t, "web/holder", "rack 1/é by session-1")
}

func TestLostSessionIsMadeAnew(t *testing.T) {
	r, consul := newPublisher(t)
	r.read(holding("web"))
	r.start(r.publish)
	consul.await(t, "web/holder", "n1 by session-1")
	consul.endSession("session-1")
	consul.await(t, "web/holder", "n1 by session-2")
	consul.await(t, "web/nodes/n1", "by session-2")
	consul.expectCalls(t, "PUT /v1/session/create", 2)
}

func TestGainStaysPendingUntilWrittenOrLost(t *testing.T) {
	r, consul := newPublisher(t)
	consul.put("stays/holder", "n2", "theirs")
	consul.put("leaves/holder", "n2", "theirs")
	consul.inject("PUT /v1/txn", down)
	stays := gaining("stays")
	r.read(stays, gaining("leaves"))
	r.start(r.publish)
	consul.awaitCalls(t, "PUT /v1/txn", 1)

	r.read(stays, absent("leaves"))
	consul.awaitCalls(t, "PUT /v1/txn", len(consul.called("PUT /v1/txn"))+2)
	consul.inject("PUT /v1/txn", nil)
	consul.await(t, "stays/holder", "n1 by session-1")
	consul.await(t, "leaves/holder", "n2 by theirs")
	r.awaitLog("calls succeed again: target=consul")
}

func TestGainWaitsForNoRead(t *testing.T) {
	r, consul := newPublisher(t)
	consul.inject("GET", hangUntil(nil))
	r.read(gaining("web"))
	r.start(r.publish)
	consul.await(t, "web/holder", "n1 by session-1")
}

func TestManyVIPsFitConsulsTransactions(t *testing.T) {
	r, consul := newPublisher(t)
	var states []vip.State
	for i := range 256 {
		states = append(states, gaining(fmt.Sprintf("v%03d", i)))
	}
	r.read(states...)
	r.start(r.publish)
	r.awaitMetric(`nomad_vip_claims{vip="v255"} 1`)
	consul.expectCalls(t, "PUT /v1/txn", 16)
}

func TestConsulsDenialIsLoggedOnce(t *testing.T) {
	for call, rule := range map[string]string{"PUT /v1/session": "add session_prefix", "PUT /v1/txn": "add key_prefix"} {
		t.Run(rule, func(t *testing.T) {
			r, consul := newPublisher(t)
			consul.inject(call, deny)
			// A read that takes longer than the first retry.
			consul.inject("GET", func(http.ResponseWriter, *http.Request) bool {
				time.Sleep(150 * time.Millisecond)
				return false
			})
			r.read(holding("web"))
			r.start(r.publish)
			consul.awaitCalls(t, call, 3)
			r.expectLoggedOnce(rule)
		})
	}
}

func TestDryRunWritesNothingToConsul(t *testing.T) {
	r, consul := newPublisher(t)
	r.DryRun = true
	consul.put("db/holder", "n1", "earlier")
	r.read(gaining("web"), absent("db"))
	r.start(r.publish)
	r.awaitMetric(`nomad_vip_claims{vip="web"} 0`)
	consul.put("web/nodes/n2", "{}", "theirs")
	r.awaitMetric(`nomad_vip_claims{vip="web"} 1`)
	r.expectLoggedOnce(`would change key: key="nomad-vip/web/holder" reason=gained`)
	consul.expectCalls(t, "PUT", 0)
}

func TestKeysOfASecondWatcherGoWithTheVIP(t *testing.T) {
	r, consul := newPublisher(t)
	r.read(holding("web"))
	r.start(r.publish)
	consul.await(t, "web/nodes/n1", "by session-1")
	consul.put("web/holder", "n1", "by hand")
	consul.put("web/nodes/n1", "{}", "by hand")
	consul.put("web/nodes/n2", "{}", "theirs")
	r.awaitMetric(`nomad_vip_claims{vip="web"} 2`)
	consul.expectCalls(t, "PUT /v1/txn", 1) // two live watchers must not fight

	lost := absent("web")
	lost.Since = time.Now()
	r.read(lost)
	consul.await(t, "web/holder", "absent")
	consul.await(t, "web/nodes/n1", "absent")
}

func TestBackupDeletesItsRestoredClaimThoughTheHolderKeyIsRightAgain(t *testing.T) {
	r, consul := newPublisher(t)
	consul.change(func() {
		consul.keys["nomad-vip/web/holder"] = api.KVPair{Key: "nomad-vip/web/holder", Value: []byte("n2"), Session: "other", ModifyIndex: 9}
	})
	r.read(absent("web"))
	r.start(r.publish)
	r.awaitMetric(`nomad_vip_claims{vip="web"} 0`)
	consul.change(func() {
		consul.keys["nomad-vip/web/nodes/n1"] = api.KVPair{Key: "nomad-vip/web/nodes/n1", Session: "old", ModifyIndex: 1}
	})
	r.awaitLog(`key="nomad-vip/web/nodes/n1" reason=released`)
}

func TestACauseIsLoggedOnceThoughAnotherComesBetween(t *testing.T) {
	r, denied := newRig(t, Config{}), &remote.Denied{System: "Consul"}
	for _, err := range []error{denied, context.DeadlineExceeded, denied, nil, denied} {
		r.health.reporter(targetConsul, "read keys")(err)
	}
	if got := strings.Count(r.logged(), "does not know the token"); got != 2 {
		t.Errorf("it is logged %d times, want once in each of two outages", got)
	}
}

func TestHolderWritesItsKeyOverARestoredOne(t *testing.T) {
	r, consul := newPublisher(t)
	r.read(holding("web"))
	r.start(r.publish)
	r.awaitMetric(`nomad_vip_claims{vip="web"} 1`)
	consul.change(func() {
		consul.keys = map[string]api.KVPair{"nomad-vip/web/holder": {Key: "nomad-vip/web/holder", Value: []byte("n2"), Session: "dead", ModifyIndex: 1}}
		consul.sessions["session-1"] = false
	})
	consul.await(t, "web/holder", "n1 by session-2")
}
