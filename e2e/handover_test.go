//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// beforeExpiry is well below the 20 s after which a session's expiry would hide a fault.
const beforeExpiry = 8 * time.Second

// handoverSessions returns an error unless Consul has this many.
func handoverSessions(l *lab.Lab, want int) error {
	sessions, _, err := l.Consul.Session().List(nil)
	sessions = slices.DeleteFunc(sessions, func(s *consul.SessionEntry) bool { return !strings.HasPrefix(s.Name, "nomad-vip handover ") })
	return cmp.Or(err, lab.Equal(len(sessions), want))
}

// awaitOnlyHolder waits until Consul has nothing left of a stopped watcher's keys.
func awaitOnlyHolder(l *lab.Lab, h *lab.Host) {
	l.AwaitWithin(beforeExpiry, "the keys to name only "+h.Name, func() error {
		key, err := l.Key("web")
		return cmp.Or(err, lab.Equal(key, h.Name), l.Claimed("web", h), handoverSessions(l, 0))
	})
}

// With ACLs, so that the shipped policy must be enough.
func TestHolderKeyOutlastsAWatcherThatTakesAMinuteToStart(t *testing.T) {
	l := start(t, lab.Config{Clients: 1, Secure: true})
	l.AwaitKey("web", l.N1)
	history := l.KeyHistory("web")

	const task = `task "watch" {`
	l.Submit(l.Parse(edit(l, l.File("jobs/watcher.nomad.hcl"), task, `task "delay" {
      driver = "exec"
      lifecycle { hook = "prestart" }
      config {
        command = "/bin/busybox"
        args    = ["sleep", "61"]
      }
    }
    `+task), "consul_address=127.0.0.1:8501", "consul_tls=true", "consul_token=true"))
	l.Await("the old watcher to end", func() error { return lab.Equal(len(l.N1.PIDs(lab.Watcher)), 0) })
	stopped := time.Now()
	l.Must(handoverSessions(l, 1))

	l.AwaitClaims("web") // the old watcher's own session has expired
	l.N1.AwaitWatcher()
	gap := time.Since(stopped)
	l.Note(fmt.Sprintf("n1 had no watcher for %s", gap))
	l.Must(lab.Equal(gap > time.Minute, true))
	awaitOnlyHolder(l, l.N1)
	l.Must(lab.Equal(history(), "n1"))
}

func TestKeysLeaveAHolderThatHasNoWatcher(t *testing.T) {
	l := start(t, lab.Config{})
	l.AwaitClaims("web", l.N1)
	history := l.KeyHistory("web")

	l.N1.Sh("nomad node drain -self -enable -force -detach")
	l.Await("the watcher to end", func() error { return lab.Equal(len(l.N1.PIDs(lab.Watcher)), 0) })
	l.Must(handoverSessions(l, 1))
	l.MoveVIP(l.N2)
	awaitOnlyHolder(l, l.N2)
	l.Must(lab.Equal(history(), "n1 n2"))

	status := l.N2.Try("nomad-vip status -json").Stdout
	l.Must(cmp.Or(lab.Contains(status, `"consul_holder": "n2"`), lab.Equal(strings.Contains(status, "split_brain"), false)))
	awaitMetric(l, l.N2, 1, "nomad_vip_claims")
	conflicts, err := l.N2.Metric("nomad_vip_conflicts_total")
	l.Must(cmp.Or(err, lab.Equal(conflicts, 0)))
}

func TestKeysOfAKilledWatcherOrADeadHostStillExpire(t *testing.T) {
	l := start(t, lab.Config{NoNomad: true})
	watch := func(h *lab.Host) {
		h.Spawn("watch", "nomad-vip", "watch", "-nomad-address=")
		awaitOnlyHolder(l, h)
	}
	// A session lasts 20 s from its last renewal. The rest is for Consul to act and the lab to see it.
	awaitExpiry := func() {
		l.AwaitWithin(22*time.Second, "the keys to expire", func() error {
			key, err := l.Key("web")
			return cmp.Or(err, lab.Equal(key, ""), l.Claimed("web"), handoverSessions(l, 0))
		})
	}
	l.AwaitHolder(l.N1)
	watch(l.N1)
	l.N1.End(lab.Watcher, syscall.SIGKILL)
	awaitExpiry()

	// The VIP moves while neither host has a watcher.
	watch(l.N1)
	l.N1.End(lab.Watcher, syscall.SIGTERM)
	l.Must(handoverSessions(l, 1))
	l.MoveVIP(l.N2)
	watch(l.N2)

	l.N2.End(lab.Watcher, syscall.SIGTERM)
	l.Must(handoverSessions(l, 1))
	l.N2.PowerOff()
	awaitExpiry()
}
