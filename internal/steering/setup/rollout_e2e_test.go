//go:build e2e

package setup

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
)

// lanScript starts keepalived for each directory in its arguments, in a network
// namespace of its own, on a bridge that leads nowhere. It then reads lines of
// "reload DIR" or "restart DIR".
const lanScript = `set -e
start() {
	nsenter --net="/run/netns/${1##*/}" keepalived --dont-fork --log-console --log-detail --no-syslog --vrrp \
		--use-file "$1/conf" --pid "$1/pid" --vrrp_pid "$1/vrrp.pid" >>"$1/log" 2>&1 &
}
reload() { kill -HUP "$(cat "$1/pid")"; }
restart() { pid=$(cat "$1/pid"); kill "$pid"; wait "$pid"; start "$1"; }
mount -t tmpfs tmpfs /run
ip link add br0 type bridge mcast_snooping 0
ip address add 192.0.2.254/24 dev br0
ip link set br0 up
for dir; do
	host=${dir##*/}
	ip netns add $host
	ip link add $host type veth peer name eth0 netns $host
	ip link set $host master br0 up
	ip -n $host address add 192.0.2.${host#n}/24 dev eth0
	ip -n $host link set eth0 up
	start "$dir"
done
echo started
while read -r verb dir; do $verb "$dir"; done
`

// lan is real keepalived on some hosts, and a client that watches the VIP web.
type lan struct {
	t        *testing.T
	nodes    []*node
	commands *os.File
	adverts  *net.IPConn
	// answers counts the client's calls that reached a host, and misses those in a row that did not.
	answers, misses, mostMisses atomic.Int64
}

const (
	callEvery = 100 * time.Millisecond
	// allowedMisses is more than a preemption costs, and less than a host that has gone silent.
	allowedMisses = 10
	timeout       = 20 * time.Second
)

func startLAN(t *testing.T, nodes []*node) *lan {
	l := &lan{t: t, nodes: nodes}
	cmd := exec.CommandContext(t.Context(), "unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", lanScript, "sh")
	for _, n := range nodes {
		l.must(os.Mkdir(n.dir, 0o755))
		l.must(os.WriteFile(n.dir+"/conf", []byte(n.text), 0o644))
		cmd.Args = append(cmd.Args, n.dir)
	}
	stdin, commands, err := os.Pipe()
	l.must(err)
	defer stdin.Close()
	l.commands, cmd.Stdin, cmd.Stderr = commands, stdin, os.Stderr
	stdout, err := cmd.StdoutPipe()
	l.must(err)
	l.must(cmd.Start())
	var client sync.WaitGroup
	t.Cleanup(func() {
		_, _ = commands.Close(), cmd.Wait()
		client.Wait()
		for _, n := range nodes {
			if t.Failed() {
				t.Logf("%s:\n%s\n%s", n.name, n.text, l.log(n))
			}
		}
	})
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal("the hosts did not start (this needs root, unshare, ip and keepalived)")
	}

	entered := make(chan error)
	client.Go(func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		err := l.enter(cmd.Process.Pid)
		if entered <- err; err == nil {
			defer l.adverts.Close()
			l.call()
		}
	})
	l.must(<-entered)
	return l
}

// enter moves this thread to the bridge's namespace, and listens for adverts there.
func (l *lan) enter(pid int) error {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return err
	}
	defer namespace.Close()
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	if l.adverts, err = net.ListenIP("ip4:112", nil); err != nil {
		return err
	}
	raw, err := l.adverts.SyscallConn()
	if err != nil {
		return err
	}
	group := unix.IPMreq{Multiaddr: [4]byte{224, 0, 0, 18}, Interface: [4]byte{192, 0, 2, 254}}
	failed := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptIPMreq(int(fd), unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, &group)
	})
	return errors.Join(failed, err)
}

// call connects to a closed port of the VIP until the test ends. A refusal is an answer.
func (l *lan) call() {
	for tick := time.Tick(callEvery); l.t.Context().Err() == nil; <-tick {
		if _, err := net.DialTimeout("tcp4", "192.0.2.51:9", callEvery); errors.Is(err, syscall.ECONNREFUSED) {
			l.misses.Store(0)
			l.answers.Add(1)
		} else if l.answers.Load() > 0 {
			l.mostMisses.Store(max(l.mostMisses.Load(), l.misses.Add(1)))
		}
	}
}

func (l *lan) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l *lan) log(n *node) string {
	text, _ := os.ReadFile(n.dir + "/log")
	return string(text)
}

func (l *lan) await(what string, done func() bool) {
	l.t.Helper()
	for deadline, tick := time.Now().Add(timeout), time.Tick(20*time.Millisecond); !done(); <-tick {
		if time.Now().After(deadline) {
			l.t.Fatal("timed out waiting for " + what)
		}
	}
}

func (l *lan) awaitAnswer() {
	l.t.Helper()
	before := l.answers.Load()
	l.await("the VIP to answer", func() bool { return l.answers.Load() > before+1 })
}

// awaitAdverts reads web's adverts until done returns true for one's sender and priority.
func (l *lan) awaitAdverts(what string, done func(*node, int) bool) {
	l.t.Helper()
	l.must(l.adverts.SetReadDeadline(time.Now().Add(timeout)))
	for packet := make([]byte, 1500); ; {
		_, from, err := l.adverts.ReadFromIP(packet)
		if err != nil {
			l.t.Fatalf("waiting for %s: %v", what, err)
		}
		if id, priority := packet[1], packet[2]; id == 51 && done(l.nodes[from.IP.To4()[3]-1], int(priority)) {
			return
		}
	}
}

// awaitHolder waits until one host has been the only one to advertise for so long
// that any other would have taken over.
func (l *lan) awaitHolder() (holder *node) {
	l.t.Helper()
	inARow := 0
	l.awaitAdverts("a single holder", func(from *node, _ int) bool {
		if from != holder {
			holder, inARow = from, 0
		}
		inARow++
		return inARow == 5
	})
	return holder
}

// load gives keepalived the host's new config, by "reload" or "restart".
func (l *lan) load(n *node, verb string) {
	l.t.Helper()
	l.must(os.WriteFile(n.dir+"/conf", []byte(n.text), 0o644))
	_, err := fmt.Fprintln(l.commands, verb, n.dir)
	l.must(err)
	// keepalived logs this each time that it has read its config.
	l.await("a "+verb, func() bool { return strings.Count(l.log(n), "Assigned address 192.0.2.") > 1 })
}

// write gives all of a host's track files a value, as the plugin does.
func (l *lan) write(n *node, value int) {
	for _, instance := range n.instances {
		l.must(os.WriteFile(n.dir+"/new", []byte(strconv.Itoa(value)+"\n"), 0o644))
		l.must(os.Rename(n.dir+"/new", n.dir+"/"+instance.Name))
	}
}

func (l *lan) move(holder, target *node) {
	l.t.Helper()
	l.write(target, 2)
	l.write(holder, -254)
	l.awaitAdverts("a move to "+target.name, func(from *node, priority int) bool { return from == target && priority == topPriority })
	l.awaitAnswer()
}

func TestTheVIPAnswersWhileTheHostsPaste(t *testing.T) {
	rollouts := slices.Clone(knownRollouts)
	for seed := range uint64(12) {
		rollouts = append(rollouts, generateRollout(seed, 3))
	}
	// They spend their time waiting for adverts, so all run at once, whatever -parallel is.
	var all sync.WaitGroup
	defer all.Wait()
	for i, r := range rollouts {
		all.Go(func() { t.Run(r.name, func(t *testing.T) { r.runOnKeepalived(t, i >= len(knownRollouts)) }) })
	}
}

func (r rollout) runOnKeepalived(t *testing.T, generated bool) {
	nodes := r.nodes(t, t.TempDir())
	l := startLAN(t, nodes)
	holder := l.awaitHolder()
	web := holder.instances[0]
	if !web.NoAccept || web.Priority == keepalived.OwnerPriority {
		l.awaitAnswer()
	} else if l.answers.Load() > 0 {
		t.Fatal("doctor says that keepalived drops the packets, but the VIP answers")
	}
	// doctor says to change the holder last. That matters only if the others drop packets.
	if generated && web.NoAccept {
		last := slices.Index(nodes, holder)
		r.order = append(slices.DeleteFunc(r.order, func(i int) bool { return i == last }), last)
	}

	r.carryOut(t, nodes, func(n *node) {
		verb := "reload"
		if n == holder && strings.Contains(n.text, "If this host has the VIP now, restart") {
			verb = "restart"
		}
		l.load(n, verb)
		holder = l.awaitHolder()
		if misses := l.mostMisses.Load(); misses > allowedMisses {
			t.Fatalf("after the reload of %s, the VIP did not answer %d calls in a row", n.name, misses)
		}
	})
	l.awaitAnswer()

	first := slices.Index(nodes, holder)
	for i := range nodes {
		target := nodes[(first+i+1)%len(nodes)]
		l.move(holder, target)
		l.write(holder, 0)
		holder = target
	}
}
