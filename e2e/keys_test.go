//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func holderSession(l *lab.Lab) (string, error) {
	pair, _, err := l.Consul.KV().Get("nomad-vip/web/holder", nil)
	if pair == nil {
		return "", cmp.Or(err, errors.New("there is no holder key"))
	}
	return pair.Session, nil
}

func TestCoreKeyAndJobsLeaveADeadHolder(t *testing.T) {
	l := start(t, lab.Config{})
	l.Run("follow", "follow-system")
	l.AwaitServing(webPort, l.N1)
	l.AwaitServing(systemPort, l.N1)
	l.AwaitKey("web", l.N1)
	history := l.KeyHistory("web")

	l.N1.PowerOff()
	l.AwaitKey("web", l.N2)
	l.Must(l.Claimed("web", l.N1, l.N2)) // so the dead host's session has yet to expire
	l.AwaitServing(systemPort, l.N2)
	l.AwaitServing(webPort, l.N2)
	l.AwaitClaims("web", l.N2)
	l.Must(lab.Equal(history(), "n1 n2"))
}

func TestKeyDoesNotBounceInASplitBrainAndIsRightAfter(t *testing.T) {
	l := start(t, lab.Config{NoNomad: true})
	for _, h := range l.Clients {
		h.Spawn("watch", "nomad-vip", "watch", "-nomad-address=")
	}
	l.AwaitKey("web", l.N1)
	history := l.KeyHistory("web")

	l.N2.CutVRRP()
	l.AwaitClaims("web", l.N1, l.N2)
	l.AwaitKey("web", l.N2)
	l.Await("both to count the conflict", func() error {
		n1, err1 := l.N1.Metric("nomad_vip_conflicts_total")
		n2, err2 := l.N2.Metric("nomad_vip_conflicts_total")
		return cmp.Or(err1, err2, lab.Equal(n1+n2, 2))
	})
	l.N2.Heal() // n1 sees no event
	l.AwaitHolder(l.N1)
	l.AwaitClaims("web", l.N1)
	l.AwaitKey("web", l.N1)
	if got := history(); got != "n1 n2 n1" && got != "n1 n2 - n1" {
		t.Fatal("the key went", got)
	}
}

func TestKeysComeBackWhenRemovedByHand(t *testing.T) {
	l := start(t, lab.Config{})
	l.AwaitClaims("web", l.N1)
	var claim struct {
		Format          int
		Node, Interface string
		NodeID          string `json:"node_id"`
		Addresses       [1]string
		Since           time.Time
	}
	l.Must(json.Unmarshal([]byte(l.N1.Sh("consul kv get nomad-vip/web/nodes/n1")), &claim))
	l.Must(lab.Equal(fmt.Sprint(claim.Format, claim.Node, claim.Interface, claim.NodeID, claim.Addresses, claim.Since.IsZero()),
		fmt.Sprint(1, "n1", "eth0", l.N1.AwaitStatus("ready").ID, [1]string{lab.VIP}, false)))

	session, err := holderSession(l)
	l.Must(err)
	for _, vandalise := range []func(){
		func() { _, err = l.Consul.Session().Destroy(session, nil) },
		func() { l.N2.Sh("consul kv delete -recurse nomad-vip/") },
		func() { l.N2.Sh("consul kv put nomad-vip/web/holder n2") },
	} {
		vandalise()
		l.Must(err)
		l.AwaitKey("web", l.N1)
		l.AwaitClaims("web", l.N1)
	}
}

func TestCoreNewWatcherAdoptsTheKeysAndNeedsNoNomadServer(t *testing.T) {
	l := start(t, lab.Config{})
	l.AwaitKey("web", l.N1)
	replaceWatchers := func() {
		old, err := holderSession(l)
		l.Must(err)
		for _, h := range l.Clients {
			h.End(lab.Watcher, syscall.SIGKILL)
		}
		l.Await("a new watcher to have the key", func() error {
			session, err := holderSession(l)
			return cmp.Or(err, lab.Equal(session != old, true))
		})
		l.N2.AwaitWatcher()
	}
	history := l.KeyHistory("web")
	replaceWatchers()
	l.Must(lab.Equal(history(), "n1"))

	// Nomad now delays the restart while it tries to deregister the job's service.
	l.Servers[0].End(lab.NomadAgent, syscall.SIGKILL)
	replaceWatchers()
	l.MoveVIP(l.N2)
	l.AwaitKey("web", l.N2)
	l.AwaitClaims("web", l.N2)
}

// n1 and n2 run Consul client agents, as users' hosts do.
func TestKeysAreRightAfterWhatOperatorsDoToTheAgents(t *testing.T) {
	l := start(t, lab.Config{})
	l.AwaitKey("web", l.N1)
	session, err := holderSession(l)
	l.Must(err)

	// An agent that is killed keeps its node in the catalog, and so the session.
	history := l.KeyHistory("web")
	l.N1.End(lab.ConsulAgent, syscall.SIGKILL)
	l.N1.StartConsul()
	l.Await("the agent", func() error { return lab.Equal(l.N1.Try("consul kv get nomad-vip/web/holder").Code, 0) })
	after, err := holderSession(l)
	l.Must(cmp.Or(err, lab.Equal(after, session), lab.Equal(history(), "n1")))

	// One that is stopped leaves the cluster, which ends the session and deletes the keys.
	history = l.KeyHistory("web")
	l.N1.End(lab.ConsulAgent, syscall.SIGTERM)
	l.N1.StartConsul()
	l.Await("the key, under a new session", func() error {
		after, err := holderSession(l)
		return cmp.Or(err, lab.Equal(after != session, true), lab.Equal(l.N1.Try("consul kv get nomad-vip/web/holder").Code, 0))
	})
	l.Must(lab.Contains(history(), "n1 - n1"))

	// A second watcher takes the keys over, and is killed.
	session, err = holderSession(l)
	l.Must(err)
	l.N1.Try("timeout -s KILL 2 nomad-vip watch -nomad-address= -http-address=")
	after, err = holderSession(l)
	l.Must(cmp.Or(err, lab.Equal(after != session, true)))
	l.N2.Sh("consul snapshot save /tmp/snapshot")
	l.MoveVIP(l.N2)
	l.AwaitKey("web", l.N2)
	l.AwaitWithin(beforeExpiry, "only the holder's claim", func() error { return l.Claimed("web", l.N2) })

	l.N2.Sh("consul snapshot restore /tmp/snapshot")
	l.AwaitWithin(beforeExpiry, "the keys to be right after the restore", func() error {
		key, err := l.Key("web")
		return cmp.Or(err, lab.Equal(key, "n2"), l.Claimed("web", l.N2))
	})

	l.N2.End(lab.NomadAgent, syscall.SIGTERM)
	l.N2.Write(lab.NomadDir+"/zz-name.hcl", `name = "renamed"`)
	l.N2.StartNomad()
	l.Await("the key to have the node's new name", func() error {
		key, err := l.Key("web")
		return cmp.Or(err, lab.Equal(key, "renamed"))
	})
}
