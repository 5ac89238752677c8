package inspect

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// The lines of examples/keepalived/steering.conf that make a failover quick.
var (
	quickAdverts = []string{"version 3", "advert_int 0.1"}
	// Not vrrp_rt_priority, with which a reload can get keepalived killed. docs/operations.md says when.
	favoured = []string{"vrrp_priority -20", "vrrp_no_swap"}
)

const (
	loserAdvertises = "higher_prio_send_advert true"
	reannounces     = "garp_master_refresh 5"
)

// slowFailover leaves out a VIP whose jobs only follow it, since they take longer than keepalived does.
func slowFailover(exam *examination) {
	exam.realTime()
	globalGiven := false // global_defs is shared, so its lines come with the first instance only
	for _, in := range exam.Instances {
		// A sync group moves only when its slowest member does.
		waitedFor := slices.ContainsFunc(exam.Instances, func(other keepalived.Instance) bool {
			return (other.Name == in.Name || in.SyncGroup != "" && other.SyncGroup == in.SyncGroup) && exam.hasRun(vip.CleanName(other.Name))
		})
		if timing, known := exam.Timings[in.Name]; known && waitedFor {
			exam.deadHolder(in, timing, !timing.Favoured && !globalGiven)
			exam.splitBrain(in, timing)
			globalGiven = true
		}
	}
}

func (exam *examination) realTime() {
	if slices.ContainsFunc(exam.Instances, func(in keepalived.Instance) bool { return exam.Timings[in.Name].RealTime }) {
		exam.advice("with vrrp_rt_priority, the kernel kills a keepalived that runs for longer than vrrp_rlimit_rttime without a pause, and in a container a reload can set that limit to 0",
			"make this change before any other, and restart keepalived rather than reload it, one host at a time:",
		).Lines = slices.Concat([]string{"# In global_defs, in place of vrrp_rt_priority:"}, favoured)
	}
}

// hasRun reports whether some job has a `run` for a VIP.
func (snap *Snapshot) hasRun(name string) bool {
	return slices.ContainsFunc(snap.groups(), func(g model.Group) bool {
		return slices.ContainsFunc(runTasks(g), func(t model.Task) bool {
			wanted, known := literalName(t.Run.VIP)
			return known && wanted == name
		})
	})
}

// deadHolder takes any interval under keepalived's default for a choice that the operator has made.
func (exam *examination) deadHolder(in keepalived.Instance, timing keepalived.Timing, withGlobal bool) {
	var lines []string
	if withGlobal {
		lines = slices.Concat([]string{"# In global_defs, add:"}, favoured)
	}
	switch name := vip.CleanName(in.Name); {
	case timing.Interval >= time.Second:
		exam.advice(fmt.Sprintf("VIP %s: if its holder dies, clients wait up to %s for keepalived to take over, which could be 0.4s", name, timing.LongestTakeover()),
			"do not change one host at a time: hosts with different VRRP versions or intervals would both take the VIP. "+
				"Move every VIP to one host, and stop keepalived on the others. Make these changes there, and reload; then make them on the others, and start keepalived. "+
				"VRRP 3 ignores an authentication block, and a host that stalls for 0.3 s will lose the VIP:",
		).Lines = slices.Concat(lines, inInstance(in, quickAdverts...))
	case lines != nil:
		exam.advice(fmt.Sprintf("VIP %s: with adverts every %s and an ordinary CPU priority, a busy holder can lose it", name, timing.Interval),
			"make these changes and reload keepalived, one host at a time:").Lines = lines
	}
}

func (exam *examination) splitBrain(in keepalived.Instance, timing keepalived.Timing) {
	var lines []string
	// Strict mode ignores this line, but droppedPackets has the operator turn it off where it drops packets.
	if !timing.LoserAdvertises && (!in.Strict || in.NoAccept) {
		lines = append(lines, loserAdvertises)
	}
	if !timing.Reannounces {
		lines = append(lines, reannounces)
	}
	if lines != nil {
		exam.advice("VIP "+vip.CleanName(in.Name)+": after a split brain, clients can go on calling the loser for up to a minute, until their ARP entry lapses",
			"make these changes and reload keepalived, one host at a time:").Lines = inInstance(in, lines...)
	}
}

func inInstance(in keepalived.Instance, lines ...string) []string {
	return slices.Concat([]string{fmt.Sprintf("# In vrrp_instance %s (%s), in place of any lines with these keywords:", vip.CleanName(in.Name), in.At)}, lines)
}
