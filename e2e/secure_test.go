//go:build e2e

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	consul "github.com/hashicorp/consul/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// What the watcher logs about its Consul token.
const (
	consulTokenRejected = "Consul does not know the token"
	consulLacksKeys     = `add key_prefix \"nomad-vip/\"`
	consulLacksSessions = `add session_prefix \"\"`
)

func startSecured(t *testing.T) *lab.Lab {
	t.Helper()
	return start(t, lab.Config{Secure: true})
}

func TestSecuredClusterFollowsThroughRotation(t *testing.T) {
	l := startSecured(t)
	moves := 0
	follow := func(holder *lab.Host) {
		l.MoveVIP(holder)
		l.AwaitKey("web", holder)
		l.AwaitClaims("web", holder)
		l.AwaitServing(webPort, holder)
		l.AwaitRunning("web", holder)
		moves++
		l.MustCount("web", moves)
	}
	l.Run("follow")
	follow(l.N1)
	follow(l.N2)
	sessions, watchers := consulSessionIDs(l), [2]int{l.N1.PID(lab.Watcher), l.N2.PID(lab.Watcher)}

	history := l.KeyHistory("web")
	l.RotateCertificates()
	l.Must(lab.Equal(history(), "n2"))
	follow(l.N1)

	// The refusal also makes each watcher connect anew, which only the new certificates allow.
	history = l.KeyHistory("web")
	old := l.WatcherToken
	l.SetWatcherToken(l.ConsulToken("rotated", l.File("jobs/consul.policy.hcl")))
	deleteConsulToken(l, old)
	for _, h := range l.Clients {
		l.Await(h.Name+" to miss the old token", func() error { return lab.Contains(h.WatcherLog(), consulTokenRejected) })
		awaitConsulCallsSucceed(l, h)
	}
	l.Must(lab.Equal(history(), "n1"))
	follow(l.N2)

	l.Must(lab.Equal(consulSessionIDs(l), sessions))
	l.Must(lab.Equal([2]int{l.N1.PID(lab.Watcher), l.N2.PID(lab.Watcher)}, watchers))
	mustKeepSecrets(l, old, l.WatcherToken)

	// An operator's shell.
	l.Await("status to have read both systems", func() error {
		r := l.N1.Try("nomad-vip status -json")
		return cmp.Or(lab.Equal(r.Code, 0), lab.Contains(r.Stdout, `"consul_holder": "n2"`))
	})
	l.Await("doctor to find nothing", func() error {
		return lab.Contains(l.N1.Try("nomad-vip doctor -json").Stdout, `"findings": []`, `"not_checked": []`)
	})
	// Here a call that fails also exits 0, but says so on stderr.
	l.Await("check -eligible to exit 0", func() error {
		return lab.Equal(l.N1.Try("nomad-vip check -eligible"), lab.Result{Stdout: "this node is eligible\n"})
	})
	l.N1.Sh("nomad node eligibility -disable -self")
	l.Await("check -eligible to exit 2", func() error {
		return lab.Equal(l.N1.Try("nomad-vip check -eligible"), lab.Result{Stdout: "this node is draining or ineligible\n", Code: 2})
	})
	l.Await("check -eligible to miss the server name", func() error {
		r := l.N1.Try("env -u NOMAD_TLS_SERVER_NAME nomad-vip check -eligible")
		return cmp.Or(lab.Equal(r.Code, 0), lab.Contains(r.Stderr, "counted as eligible", "IP SANs"))
	})
}

func TestSecuredWatcherNamesEachRefusalOnce(t *testing.T) {
	l := startSecured(t)
	l.AwaitKey("web", l.N1)
	const keys, sessions = `key_prefix "nomad-vip/" { policy = "%s" }` + "\n", `session_prefix "" { policy = "write" }`
	first := l.WatcherToken
	refuse := func(cause string, hosts []*lab.Host, provoke func()) {
		before := map[*lab.Host]int{}
		for _, h := range hosts {
			before[h] = len(h.WatcherLog())
		}
		provoke()
		for _, h := range hosts {
			l.Await(h.Name+" to log "+cause, func() error { return lab.Contains(h.WatcherLog()[before[h]:], cause) })
		}
		awaitConsulRetries(l, hosts)
		for _, h := range hosts {
			l.Must(lab.Equal(strings.Count(h.WatcherLog()[before[h]:], cause), 1))
		}
	}
	setRules := func(rules string) {
		policy := &consul.ACLPolicy{ID: l.WatcherToken.Policies[0].ID, Name: "nomad-vip", Rules: rules}
		_, _, err := l.Consul.ACL().PolicyUpdate(policy, nil)
		l.Must(err)
	}
	mend := func() {
		setRules(l.File("jobs/consul.policy.hcl"))
		for _, h := range l.Clients {
			awaitConsulCallsSucceed(l, h)
		}
		l.AwaitKey("web", l.N1)
	}
	dropKey := func() {
		_, err := l.Consul.KV().Delete("nomad-vip/web/holder", nil)
		l.Must(err)
	}

	// Consul answers a list of keys that it hides with an empty one, and a
	// backup has nothing to write, yet it must know before the VIP arrives.
	refuse(consulLacksKeys, l.Clients, func() { setRules(sessions); dropKey() })
	mend()
	refuse(consulLacksKeys, l.Clients[:1], func() { setRules(fmt.Sprintf(keys, "read") + sessions); dropKey() })
	mend()
	refuse(consulLacksSessions, l.Clients, func() { setRules(fmt.Sprintf(keys, "write")) })
	mend()
	refuse(consulTokenRejected, l.Clients, func() { deleteConsulToken(l, l.WatcherToken) })

	l.SetWatcherToken(l.ConsulToken("replacement", l.File("jobs/consul.policy.hcl")))
	l.MoveVIP(l.N2)
	l.AwaitKey("web", l.N2)
	l.AwaitClaims("web", l.N2)
	mustKeepSecrets(l, first, l.WatcherToken)
}

// The lab's Consul is too old to accept a workload identity, so a stand-in answers
// Nomad's login. The token that it hands out is real.
func TestSecuredWatcherUsesAConsulIdentity(t *testing.T) {
	l := start(t, lab.Config{Clients: 1, Secure: true, NoWatcher: true})
	token := l.ConsulToken("identity", l.File("jobs/consul.policy.hcl"))
	l.N1.Write("/tmp/login.cfg", `frontend login
  mode http
  bind 127.0.0.1:8500
  http-request return status 200 content-type application/json string '{"SecretID":"`+token.SecretID+`"}' if { path_beg /v1/acl/ }
`)
	l.N1.Spawn("login", "haproxy", "-db", "-f", "/tmp/login.cfg")
	l.Await("the stand-in", func() error { return lab.Equal(l.N1.Listens(8500), true) })
	variables := []string{"consul_address=127.0.0.1:8501", "consul_tls=true", "consul_identity=true"}

	// A token that is given wins, as it must where the servers give every task an identity.
	l.RunWatcher(append(variables, "consul_token=true")...)
	l.AwaitKey("web", l.N1)
	l.Must(lab.Equal(l.N1.Sh("cd /opt/nomad/data/alloc/*/watch/secrets && cat consul_token variable_consul_token"), token.SecretID+l.WatcherToken.SecretID))
	deleteConsulToken(l, l.WatcherToken)
	l.Await("the watcher to miss its token", func() error { return lab.Contains(l.N1.WatcherLog(), consulTokenRejected) })

	l.RunWatcher(append(variables, "node_pool=default")...)
	awaitConsulCallsSucceed(l, l.N1)
	l.MoveVIP(nil)
	l.AwaitKey("web", nil)
	l.MoveVIP(l.N1)
	l.AwaitKey("web", l.N1)
}

func TestSecuredWatcherOutlivesAgentsAndServers(t *testing.T) {
	l := startSecured(t)
	l.AwaitKey("web", l.N1)
	server, watcher := l.Servers[0], l.N1.PID(lab.Watcher)
	history := l.KeyHistory("web")

	// With no server, a watcher that dies starts again on the secrets it had.
	server.End(lab.NomadAgent, syscall.SIGKILL)
	l.N2.End(lab.Watcher, syscall.SIGKILL)
	l.N2.AwaitWatcher()
	awaitConsulCallsSucceed(l, l.N2)

	// With no server, a restarted agent leaves its watcher running.
	l.N1.End(lab.NomadAgent, syscall.SIGTERM)
	l.N1.StartNomad()
	l.Await("n1's agent to want its secrets", func() error {
		log := l.N1.Log("nomad")
		return lab.Contains(log[strings.LastIndex(log, "Nomad agent configuration"):], "nomad.var.block", "retry attempt 2")
	})
	l.Must(lab.Equal(history(), "n1"))
	l.MoveVIP(l.N2)
	l.AwaitKey("web", l.N2)
	l.MoveVIP(l.N1)
	l.AwaitKey("web", l.N1)
	l.Must(lab.Equal(l.N1.PID(lab.Watcher), watcher))

	// Once a server is back the agent renders the secrets, and looks after the watcher.
	server.StartNomad()
	old := l.WatcherToken
	l.SetWatcherToken(l.ConsulToken("rotated", l.File("jobs/consul.policy.hcl")))
	deleteConsulToken(l, old)
	l.N1.End(lab.Watcher, syscall.SIGKILL)
	l.N1.AwaitWatcher()
	awaitConsulCallsSucceed(l, l.N1)
	l.AwaitKey("web", l.N1)
	l.AwaitRunning("nomad-vip", l.Clients...)
}

func deleteConsulToken(l *lab.Lab, token *consul.ACLToken) {
	_, err := l.Consul.ACL().TokenDelete(token.AccessorID, nil)
	l.Must(err)
}

// consulSessionIDs returns the sessions, once each watcher has one.
func consulSessionIDs(l *lab.Lab) string {
	var ids []string
	l.Await("a session for each watcher", func() error {
		sessions, _, err := l.Consul.Session().List(nil)
		ids = nil
		for _, s := range sessions {
			ids = append(ids, s.ID)
		}
		return cmp.Or(err, lab.Equal(len(ids), len(l.Clients)))
	})
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

func awaitConsulCallsSucceed(l *lab.Lab, h *lab.Host) {
	l.Await(h.Name+" to reach Consul", func() error {
		_, body, err := h.Get(lab.WatcherURL + "/v1/health")
		return cmp.Or(err, lab.Contains(body, `"consul":"ok"`))
	})
}

// awaitConsulRetries waits until each host's watcher has failed four more calls to Consul.
func awaitConsulRetries(l *lab.Lab, hosts []*lab.Host) {
	failures := func(h *lab.Host) float64 {
		n, err := h.Metric("nomad_vip_errors_total", `target="consul"`)
		l.Must(err)
		return n
	}
	before := map[*lab.Host]float64{}
	for _, h := range hosts {
		before[h] = failures(h)
	}
	for _, h := range hosts {
		l.Await(h.Name+" to retry", func() error { return lab.Equal(failures(h) >= before[h]+4, true) })
	}
}

// mustKeepSecrets fails if a token or a private key is in a log, on a watcher's
// command line, in what it serves, or in a file that other users can read.
func mustKeepSecrets(l *lab.Lab, tokens ...*consul.ACLToken) {
	secrets := []string{"PRIVATE KEY", "eyJhbGci"} // the second starts each workload identity
	for _, token := range tokens {
		secrets = append(secrets, token.SecretID)
	}
	for _, h := range l.Hosts() {
		texts := map[string]string{"Nomad's log": h.Log("nomad"), "Consul's log": h.Log("consul")}
		if slices.Contains(l.Clients, h) {
			_, health, healthErr := h.Get(lab.WatcherURL + "/v1/health")
			_, metrics, metricsErr := h.Get(lab.WatcherURL + "/v1/metrics")
			l.Must(errors.Join(healthErr, metricsErr, lab.Contains(h.WatcherLog(), "watching")))
			texts["the watcher's log"], texts["the watcher's routes"] = h.WatcherLog(), health+metrics
			l.Must(lab.Equal(h.Sh("stat -c '%a %U' /opt/nomad/data/alloc/*/watch/secrets/variable_* | uniq"), "400 nobody\n"))
			texts["the command lines"] = h.Sh("/bin/busybox ps -o args")
		}
		for place, text := range texts {
			if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) }) {
				l.Must(fmt.Errorf("%s has a secret in %s", h.Name, place))
			}
		}
	}
}
