// Package lab runs hosts in network namespaces, with real keepalived, Nomad and
// Consul, and has the verbs that scenarios are written in.
//
// Each Lab is a switch with no route out and a few hosts on 192.0.2.0/24 and
// 2001:db8::/64. A host has its own processes, host name, /etc/keepalived, /opt,
// /run, /tmp and /usr/local/bin, so the shipped files run unchanged. A verb that
// fails ends the scenario and prints the logs.
package lab

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

// VIP is the address in the shipped examples, where it is named "web". OtherVIP is for a second instance.
const (
	VIP      = "192.0.2.100"
	OtherVIP = "192.0.2.101"
)

// T is what a Lab needs of a test. A *testing.T is one.
type T interface {
	Helper()
	Log(args ...any)
	Fatal(args ...any)
	Failed() bool
	Cleanup(func())
}

// Config says what to start. The zero value is a server s1 and two clients, n1
// with the VIP and n2, with Nomad's ACLs on and the watcher running.
type Config struct {
	// Clients is how many run keepalived; two by default.
	Clients int
	// Servers is how many Nomad and Consul servers there are; one by default.
	Servers int
	// Combined puts the servers on the clients' hosts, one on each.
	Combined bool
	// Keepalived and Client are the text of keepalived.conf and of the Nomad
	// client's config; by default the examples.
	Keepalived, Client string
	// Steering makes UnhurriedConf and the example for steering the default for those two.
	Steering bool
	// Server is the Nomad server's config; by default the example.
	Server string
	// WatcherVars are NAME=VALUE variables of the watcher's job.
	WatcherVars []string
	// Binary is the nomad-vip to install; by default bin/nomad-vip.
	Binary string
	// Secure adds mTLS to Nomad and Consul, with certificates that have no IP
	// address, and ACLs to Consul.
	Secure bool
	// Delay holds up each packet between two clients, and for half as long between a client and any other host.
	Delay time.Duration
	// Prepare runs on each client before its agents first start.
	Prepare func(*Host)

	NoKeepalived, NoConsul, NoNomad, NoWatcher bool
}

// Lab is a running cluster.
type Lab struct {
	// Nomad and Consul have full rights, and talk to the first server that is on.
	Nomad  *nomad.Client
	Consul *consul.Client
	// N1 and N2 are the first two Clients.
	N1, N2           *Host
	Clients, Servers []*Host
	// Switch has the bridge, and is where the tests' own requests come from.
	Switch *Host
	// Patience is how long Await waits.
	Patience time.Duration
	// WatcherToken is the watchers' Consul token in a Secure lab.
	WatcherToken *consul.ACLToken

	t      T
	config Config
	dir    string
	hosts  []*Host
	began  time.Time
	trust  atomic.Pointer[trust] // nil unless the lab is Secure

	mu       sync.Mutex
	timeline []string
}

// Start returns once n1 holds the VIP and the cluster knows it.
func Start(t T, config Config) *Lab {
	t.Helper()
	if paced {
		admit(t)
	}
	config.Clients, config.Servers = cmp.Or(config.Clients, 2), cmp.Or(config.Servers, 1)
	config.Binary = cmp.Or(config.Binary, Repo+"/bin/nomad-vip")
	l := &Lab{t: t, Patience: time.Duration(max(90, 5*config.Clients)) * time.Second, began: time.Now()}
	if config.Steering {
		config.Keepalived = cmp.Or(config.Keepalived, UnhurriedConf(t))
		config.Client = cmp.Or(config.Client, SteeringClient(t))
	}
	config.Keepalived = cmp.Or(config.Keepalived, l.File("examples/keepalived/keepalived.conf"))
	config.Client = cmp.Or(config.Client, l.File("examples/nomad/client.hcl"))
	config.Server = cmp.Or(config.Server, l.File("examples/nomad/server.hcl"))
	if config.NoConsul {
		config.WatcherVars = append(config.WatcherVars, "consul_address=")
	} else if config.Secure {
		config.WatcherVars = slices.Concat(secureWatcherVars, config.WatcherVars)
	}
	if config.Secure {
		first := l.newTrust()
		l.trust.Store(&first)
	}
	l.config = config
	var err error
	l.dir, err = os.MkdirTemp(scratch, "lab")
	l.Must(err)
	l.Must(os.Chmod(l.dir, 0o755))
	t.Cleanup(l.close)

	l.buildNetwork()
	l.connect()
	l.startCluster()
	l.Note("the lab is up")
	return l
}

func (l *Lab) buildNetwork() {
	l.Switch = l.newHost("switch", 254)
	l.Switch.boot()
	l.Switch.Sh("ip link add br0 address 02:00:00:00:00:fe type bridge mcast_snooping 0 && ip link set br0 up && " +
		"ip addr add 192.0.2.254/24 dev br0 && ip addr add 2001:db8::254/64 dev br0 nodad")
	for i := 1; i <= l.config.Clients; i++ {
		l.Clients = append(l.Clients, l.newHost(fmt.Sprint("n", i), 20+i+i/80*10)) // 100 to 109 are for VIPs
	}
	l.N1, l.N2 = l.Clients[0], l.Clients[min(1, len(l.Clients)-1)]
	if l.config.Combined {
		l.Servers = l.Clients
	} else if !l.config.NoNomad || !l.config.NoConsul {
		for i := 1; i <= l.config.Servers; i++ {
			l.Servers = append(l.Servers, l.newHost(fmt.Sprint("s", i), 10+i))
		}
	}
	for _, h := range l.Hosts() {
		h.install()
		h.boot()
		if h.delayed() {
			h.addDelay()
		}
		if h.plugIn(); h.isClient() && l.config.Prepare != nil {
			l.config.Prepare(h)
		}
	}
}

func (l *Lab) startCluster() {
	c := l.config
	if !c.NoKeepalived {
		l.N1.StartKeepalived() // alone at first, so that it wins
	}
	// A client that finds no leader at its first try waits 15 s or more.
	for _, h := range l.Servers {
		h.startAgents()
	}
	if !c.NoNomad {
		l.awaitNomadServers()
	}
	for _, h := range l.Clients {
		if !h.isServer() {
			h.startAgents()
		}
	}
	if !c.NoKeepalived {
		l.AwaitHolder(l.N1)
		for _, h := range l.Clients[1:] {
			h.StartKeepalived()
		}
	}
	if !c.NoConsul {
		l.awaitConsul()
	}
	if c.NoNomad {
		return
	}
	for _, h := range l.Clients {
		h.AwaitStatus(nomad.NodeStatusReady)
	}
	l.ApplyPolicy("nomad-vip", l.File("jobs/watcher.policy.hcl"))
	if c.Secure && !c.NoConsul {
		l.SetWatcherToken(l.ConsulToken("nomad-vip", l.File("jobs/consul.policy.hcl")))
	}
	if !c.NoWatcher {
		l.RunWatcher(c.WatcherVars...)
	}
}

// Hosts returns the clients and the servers.
func (l *Lab) Hosts() []*Host { return l.hosts[1:] }

// File returns the text of a file in the checkout.
func (l *Lab) File(path string) string {
	l.t.Helper()
	return File(l.t, path)
}

// File returns the text of a file in the checkout.
func File(t T, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(Repo, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// Must ends the scenario on an error.
func (l *Lab) Must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// Await polls until check returns nil. Its error says what it saw instead.
func (l *Lab) Await(what string, check func() error) {
	l.t.Helper()
	l.AwaitWithin(l.Patience, what, check)
}

// AwaitWithin is Await with its own limit.
func (l *Lab) AwaitWithin(limit time.Duration, what string, check func() error) {
	l.t.Helper()
	began := time.Now()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		checking := time.Now()
		err := check()
		if err == nil {
			l.Note("saw " + what)
			return
		}
		if time.Since(began) > limit {
			l.t.Fatal(fmt.Sprintf("waited %s for %s: %v", limit, what, err))
		}
		// A check that starts a program is repeated less often, and the more so on a busy machine.
		time.Sleep(max(pause, min(10*time.Since(checking), time.Since(began)/5, time.Second, limit-time.Since(began))))
	}
}

// Equal returns an error for Await unless got is want.
func Equal[V comparable](got, want V) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// Contains returns an error for Await unless text has every part.
func Contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is not in %q", part, text[max(0, len(text)-2000):])
		}
	}
	return nil
}

// Note adds a line to the timeline that a failure prints.
func (l *Lab) Note(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timeline = append(l.timeline, fmt.Sprintf("%s %6.1fs %s", time.Now().UTC().Format("15:04:05.000"), time.Since(l.began).Seconds(), line))
}

func (l *Lab) close() {
	if l.t.Failed() {
		l.explain()
	}
	for _, h := range l.hosts {
		h.halt()
	}
	l.Must(os.RemoveAll(l.dir))
}
