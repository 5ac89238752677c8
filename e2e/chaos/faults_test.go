//go:build e2e || chaos

package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// A kind is one way to go wrong.
type kind struct {
	name string
	// strike lays the fault, and returns what ends it: nil if it is over at once.
	strike func(target) (mend func())
	// on finds the host to strike; by default that is the holder.
	on func(*cluster) *lab.Host
	// stage finds the host that is to hold the VIP before the fault strikes alone.
	stage func(*cluster) *lab.Host
	// despite must come true while the fault lasts, if it is the only one.
	despite func(target) disagreements
	// unnoticed is how long nothing can tell that it has struck.
	unnoticed time.Duration
}

// target is where one fault strikes.
type target struct {
	*cluster
	host *lab.Host
	// heir is another host, to which a fault that moves the VIP sends it.
	heir *lab.Host
	dice *rand.Rand
	// late means that the judge will read what has yet to come true, and so needs all of it.
	late bool
}

var (
	plannedMove = kind{name: "planned move", strike: move, despite: failedOver}

	kinds = []kind{
		plannedMove,
		{name: "keepalived stopped", strike: ending(lab.Keepalived, syscall.SIGTERM), despite: failedOver},
		{name: "keepalived killed", strike: ending(lab.Keepalived, syscall.SIGKILL), despite: failedOver},
		{name: "keepalived frozen", strike: freezing(lab.Keepalived), despite: split},
		{name: "keepalived reloaded", strike: reload},
		{name: "keepalived.conf edited", strike: editConfig},
		{name: "keepalived.conf edited and reloaded", strike: editAndReload},
		{name: "keepalived flapping", strike: flap},
		{name: "link down", strike: downLink, despite: failedOver},
		{name: "carrier lost", strike: pullCable, despite: failedOver},
		{name: "VRRP partition", strike: partition, despite: split},
		{name: "power off", strike: powerOff, stage: (*cluster).nomadFollower, despite: failedOver},
		{name: "power off, Nomad's leader", strike: powerOff, on: (*cluster).nomadLeader, stage: (*cluster).nomadLeader, despite: failedOver},
		{name: "watcher killed", strike: ending(lab.Watcher, syscall.SIGKILL)},
		{name: "watcher frozen", strike: freezing(lab.Watcher), despite: agreement},
		{name: "watcher killed in mid-move", strike: midMove(ending(lab.Watcher, syscall.SIGKILL)), despite: failedOver},
		{name: "watcher frozen in mid-move", strike: midMove(freezing(lab.Watcher)), despite: failedOver},
		{name: "plugin killed", strike: ending(lab.Plugin, syscall.SIGKILL)},
		{name: "plugin frozen", strike: freezing(lab.Plugin)},
		{name: "plugin killed in mid-move", strike: midMove(ending(lab.Plugin, syscall.SIGKILL)), despite: failedOver},
		{name: "plugin frozen in mid-move", strike: midMove(freezing(lab.Plugin)), despite: keyMoved},
		{name: "Nomad agent restarted", strike: restarting(lab.NomadAgent, syscall.SIGINT)},
		{name: "Nomad agent killed", strike: restarting(lab.NomadAgent, syscall.SIGKILL)},
		{name: "Consul agent restarted", strike: restarting(lab.ConsulAgent, syscall.SIGINT)},
		{name: "Consul agent killed", strike: restarting(lab.ConsulAgent, syscall.SIGKILL)},
		{name: "Nomad's leader lost", strike: ending(lab.NomadAgent, syscall.SIGKILL), on: (*cluster).nomadLeader, despite: replaced((*cluster).nomadLeader)},
		{name: "Consul's leader lost", strike: ending(lab.ConsulAgent, syscall.SIGKILL), on: (*cluster).consulLeader, despite: replaced((*cluster).consulLeader)},
		{name: "Nomad down, and a move", strike: withoutNomad(ending(lab.NomadAgent, syscall.SIGKILL)), despite: standbyMoved},
		{name: "Nomad hanging, and a move", strike: withoutNomad(freezing(lab.NomadAgent)), despite: standbyMoved},
		{name: "Consul down, and a move", strike: withoutConsul(ending(lab.ConsulAgent, syscall.SIGKILL)), despite: jobsMoved},
		{name: "Consul hanging, and a move", strike: withoutConsul(freezing(lab.ConsulAgent)), despite: jobsMoved},
		{name: "session destroyed", strike: destroySession},
		{name: "key deleted", strike: deleteKey},
		{name: "address storm, and a move", strike: storm, despite: failedOver},
		{name: "run's program killed", strike: signalling(judge.ProgramKilled)},
		{name: "run killed", strike: signalling(judge.RunKilled)},
		{name: "run stopped", strike: signalling(judge.RunStopped)},
		{name: "run's program broken everywhere", strike: breakEverywhere(judge.RunJob), despite: statusWasAsked},
		{name: "the second job broken everywhere", strike: breakEverywhere(judge.SecondJob)},
		{name: "node made ineligible", strike: makeIneligible, despite: steeredAway},
		{name: "move requested", strike: requestMove},
		{name: "a good version", strike: deploying("")},
		{name: "a version that exits at once", strike: deploying(exits), despite: reverted},
		{name: "a version that exits after a second", strike: deploying(exitsLater), despite: reverted},
		{name: "a version that hangs", strike: deploying(hangs), despite: reverted, unnoticed: 30 * time.Second},
		{name: "job stopped", strike: stopJob},
		{name: "every node drained", strike: drainAll, despite: drained},
		{name: "track file reset", strike: losingTrackFile("echo 0 > web")},
		{name: "track file removed", strike: losingTrackFile("rm -f web")},
		{name: "track directory made again", strike: damagingTrackDir("mv $dir $dir.old && mkdir -p $dir && rm -r $dir.old", "true"), despite: saysSteeringFails},
		{name: "track directory read-only", strike: damagingTrackDir("mount --bind -o ro $dir $dir", "umount -l $dir"), despite: saysSteeringFails},
		{name: "track directory full", strike: fillTrackDir, despite: saysSteeringFails},
	}
)

func kindNamed(name string) kind {
	return kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })]
}

// nomadFollower returns a host that is not Nomad's leader: the holder if it can.
func (c *cluster) nomadFollower() *lab.Host {
	leader := c.nomadLeader()
	return slices.DeleteFunc(append(c.holders(), c.Clients...), func(h *lab.Host) bool { return h == leader })[0]
}

type strike = func(target) func()

func ending(program lab.Program, signal syscall.Signal) strike {
	return func(t target) func() {
		t.end(t.host, program, signal)
		if program == lab.Watcher || program == lab.Plugin {
			return nil
		}
		return func() { t.revive(t.host, program) }
	}
}

func restarting(program lab.Program, signal syscall.Signal) strike {
	return func(t target) func() {
		ending(program, signal)(t)()
		return nil
	}
}

func freezing(program lab.Program) strike {
	return func(t target) func() {
		t.freeze(t.host, program)
		return func() { t.thaw(t.host, program) }
	}
}

// move sends the VIP to the heir.
func move(t target) func() {
	t.maintain(true, t.others(t.heir)...)
	return func() { t.maintain(false, t.others(t.heir)...) }
}

func all(mends ...func()) func() {
	return func() {
		for _, mend := range mends {
			if mend != nil {
				mend()
			}
		}
	}
}

// midMove strikes the old holder or the new one, at some time from the address's
// leaving to the followers' stop. Half are within a second and a half.
func midMove(fault strike) strike {
	return func(t target) func() {
		moved := move(t)
		time.Sleep(time.Duration(t.dice.Float64() * t.dice.Float64() * float64(8*time.Second)))
		t.host = []*lab.Host{t.host, t.heir}[t.dice.IntN(2)]
		t.history.note("in mid-move, on %s", t.host)
		return all(fault(t), moved)
	}
}

// withoutNomad leaves only the heir's agent, which has no quorum, and moves the VIP.
func withoutNomad(fault strike) strike {
	return func(t target) func() { return thenMove(t, fault, t.others(t.heir)) }
}

func withoutConsul(fault strike) strike {
	return func(t target) func() { return thenMove(t, fault, t.Clients) }
}

func thenMove(t target, fault strike, hosts []*lab.Host) func() {
	var mends []func()
	for _, t.host = range hosts {
		mends = append(mends, fault(t))
	}
	return all(append(mends, move(t))...)
}

// flap sends the VIP to and fro, faster than Nomad's attributes can follow.
func flap(t target) func() {
	for range 3 + t.dice.IntN(3) {
		t.maintain(false, t.heir)
		move(t)
		// keepalived waits three adverts after a fault. Another fault may keep the VIP away.
		_, _ = poll(5*time.Second, 0, func() error { return lab.Equal(t.history.holds(t.heir.Name), true) })
		t.maintain(false, t.host)
		time.Sleep(time.Duration(t.dice.IntN(1500)) * time.Millisecond)
		t.host, t.heir = t.heir, t.host
	}
	t.maintain(false, t.Clients...)
	return nil
}

// toggling switches a state of the host's network on, and returns what switches it off.
func toggling(t target, s judge.State, set func(on bool)) func() {
	if !t.host.On() || t.history.is(t.host.Name, s) {
		return nil
	}
	t.history.set(t.host.Name, s, true)
	set(true)
	return func() {
		if t.history.is(t.host.Name, s) { // a power-off has ended it otherwise
			set(false)
			t.history.set(t.host.Name, s, false)
		}
	}
}

func downLink(t target) func() {
	return toggling(t, judge.LinkDown, func(down bool) {
		t.host.Sh("ip link set eth0 " + map[bool]string{true: "down", false: "up"}[down])
	})
}

func pullCable(t target) func() {
	return toggling(t, judge.NoCarrier, func(pulled bool) { t.host.SetCarrier(!pulled) })
}

func partition(t target) func() {
	return toggling(t, judge.Partitioned, func(cut bool) {
		if cut {
			t.host.CutVRRP()
		} else {
			t.host.Heal()
		}
	})
}

func powerOff(t target) func() {
	t.powerOff(t.host)
	return func() { t.powerOn(t.host) }
}

// byHand notes the failure of a call that another fault has got in the way of.
func (t target) byHand(err error) {
	if err != nil {
		t.history.note("the call failed: %v", err)
	}
}

func destroySession(t target) func() {
	t.history.mark(t.host.Name, judge.KeysRemoved)
	sessions, err := t.sessions()
	for _, id := range sessions[t.host.Name] {
		_, failed := t.consuls[t.heir].Session().Destroy(id, nil)
		err = errors.Join(err, failed)
	}
	t.byHand(err)
	return nil
}

func deleteKey(t target) func() {
	key := []string{"holder", "nodes/" + t.host.Name, ""}[t.dice.IntN(3)]
	for _, h := range t.holders() {
		t.history.mark(h.Name, judge.KeysRemoved)
	}
	_, err := t.consuls[t.heir].KV().DeleteTree("nomad-vip/web/"+key, nil)
	t.byHand(err)
	return nil
}

// storm moves the VIP while addresses come and go on both hosts. The plugins and
// watchers are frozen until their sockets have overflowed and the VIP has left,
// so that its event is certainly lost. It then arrives among torn dumps.
func storm(t target) func() {
	const addresses = 1000
	var add strings.Builder
	add.WriteString("link add storm type veth peer name storm1\n")
	for i := range addresses {
		fmt.Fprintf(&add, "address add 198.18.%d.%d/32 dev storm\n", i/250, 1+i%250)
	}
	hosts := t.hosts(func(h *lab.Host) bool { return h.On() && (h == t.host || h == t.heir) })
	var thaws []func()
	for _, h := range hosts {
		for _, program := range []lab.Program{lab.Watcher, lab.Plugin} {
			t.freeze(h, program)
			thaws = append(thaws, func() { t.thaw(h, program) })
		}
		h.Write("/tmp/storm", add.String()+"link del storm\n")
		h.Sh("ip -batch /tmp/storm")
		t.history.note("%s has dropped events on %d netlink sockets", h, overflowed(h))
		h.Spawn("storm", "sh", "-c", "touch /tmp/storming; end=$(($(date +%s) + 4)); "+
			"while [ $(date +%s) -lt $end ]; do ip -batch /tmp/storm; done; rm /tmp/storming")
	}
	moved := move(t)
	_, _ = poll(time.Second, 0, func() error { return lab.Equal(t.host.Has(lab.VIP), false) }) // unless keepalived is out too
	all(thaws...)()
	for _, h := range hosts {
		h.Sh("while [ -e /tmp/storming ]; do sleep 0.1; done")
	}
	return moved
}

// overflowed counts the host's netlink sockets that have dropped an event.
func overflowed(h *lab.Host) int {
	const drops = 8
	var n int
	for line := range strings.Lines(h.Sh("cat /proc/net/netlink")) {
		if dropped, _ := strconv.Atoi(strings.Fields(line)[drops]); dropped > 0 {
			n++
		}
	}
	return n
}

// What must come true while a fault lasts.

func agreement(t target) disagreements { return t.disagreements(t.late) }
func split(t target) disagreements     { return unmet(t.splitShows()) }

func failedOver(t target) disagreements { return append(keyMoved(t), jobsMoved(t)...) }

func keyMoved(t target) (d disagreements) {
	if k := t.keys.now(); k.Holder == t.host.Name || !t.history.holds(k.Holder) {
		d.add(judge.KeyWrong, nil, "", "%v holds the VIP, and Consul has %v", t.holders(), k)
	}
	return d
}

func standbyMoved(t target) disagreements {
	return append(keyMoved(t), t.servesElsewhere(judge.RunJob, judge.StandbyJob, judge.GuardedJob)...)
}

func jobsMoved(t target) disagreements {
	return t.servesElsewhere(judge.RunJob, judge.StandbyJob, judge.GuardedJob, judge.SystemJob, judge.ServiceJob)
}

// servesElsewhere returns the jobs that no new holder answers for, and which of those Nomad has not placed there.
func (t target) servesElsewhere(jobs ...string) (d disagreements) {
	holders := slices.DeleteFunc(t.holders(), func(h *lab.Host) bool { return h == t.host })
	if len(holders) == 0 {
		d.add(judge.WrongAddress, nil, "", "the VIP has not left %s", t.host)
		return d
	}
	for _, job := range t.running(jobs...) {
		if name := t.answer(ports[job]); name == t.host.Name || !t.history.holds(name) {
			d.add(judge.PortShut, holders[0], job, "%q answers", name)
		}
	}
	if len(d) > 0 && t.late {
		for _, found := range t.checkPlacement(holders[0]) {
			if found.Kind == judge.Unplaced && slices.ContainsFunc(d, func(shut judge.Disagreement) bool { return shut.Job == found.Job && shut.Host == found.Host }) {
				d = append(d, found)
			}
		}
	}
	return d
}

func replaced(leader func(*cluster) *lab.Host) func(target) disagreements {
	return func(t target) disagreements {
		if now := leader(t.cluster); now == nil || now == t.host {
			return unmet(fmt.Errorf("the leader is %v", now))
		}
		return nil
	}
}
