package setup

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
)

// rollout is a set of hosts, and the way in which an operator changes them.
type rollout struct {
	name       string
	priorities []int
	// global, instance and group are lines for those blocks, on every host. With a
	// group there is a second instance, db.
	global, instance, group string
	// file is the rest of a track_file block that each instance already lists, if it is not empty.
	file string
	// master gives the first host `state MASTER`.
	master bool
	order  []int
	// collects means that the operator runs doctor on every host before changing any.
	collects bool
}

const (
	version3      = "version 3\nadvert_int 0.4\n"
	authenticated = "authentication {\nauth_type PASS\nauth_pass secret\n}\n"
	raisingScript = "track_script { proxy weight 20 }\n"
)

// knownRollouts are those that have gone wrong, or nearly.
var knownRollouts = []rollout{
	{name: "strict owner first", priorities: []int{255, 100, 50}, global: "vrrp_strict", master: true, order: []int{0, 1, 2}, collects: true},
	{name: "strict with authentication", priorities: []int{255, 200, 150}, global: "vrrp_strict", instance: authenticated, master: true, order: []int{2, 1, 0}},
	{name: "no_accept on the holder", priorities: []int{102, 100}, instance: version3 + "no_accept\nnopreempt\n", order: []int{1, 0}},
	{name: "equal priorities", priorities: []int{100, 100, 100}, instance: "nopreempt\n", file: "weight 150", order: []int{0, 1, 2}, collects: true},
	{name: "owner with a script", priorities: []int{255, 100}, instance: version3 + raisingScript, order: []int{0, 1}},
	{name: "group with a script", priorities: []int{150, 125, 100}, instance: version3 + raisingScript, group: members, order: []int{0, 1, 2}},
	{name: "init_file", priorities: []int{102, 100, 98}, instance: version3 + "nopreempt\n", file: "weight 150\ninit_file 0 overwrite", order: []int{1, 0, 2}},
}

func generateRollout(seed uint64, maxHosts int) rollout {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	r := rollout{
		name:   fmt.Sprint("seed ", seed),
		global: pick("", "", "vrrp_strict"),
		instance: pick("", version3, version3) + pick("", "nopreempt\n") + pick("", authenticated) +
			pick("", "", "", "strict_mode\n", "strict_mode off\n") + pick("", "", "accept\n", "no_accept\n") +
			pick("", "", raisingScript, "track_script { proxy weight -20 }\n"),
		group:    pick("", "", "", members, members+"sync_group_tracking_weight", members+raisingScript),
		file:     pick("", "", "", "", "weight 150", "weight 150\ninit_file 0 overwrite", "weight 0", "weight 50", "weight 200"),
		master:   random.IntN(2) == 0,
		order:    random.Perm(2 + random.IntN(maxHosts-1)),
		collects: random.IntN(2) == 0,
	}
	base, width := 1+random.IntN(240), 14
	switch random.IntN(3) {
	case 0:
		base, width = 1, 254
	case 1:
		base, width = 98, 8
	}
	for range r.order {
		r.priorities = append(r.priorities, base+random.IntN(width))
	}
	slices.SortFunc(r.priorities, func(a, b int) int { return b - a })
	if random.IntN(3) == 0 {
		r.priorities[0] = keepalived.OwnerPriority
	}
	return r
}

// node is one host's keepalived.conf.
type node struct {
	name, dir, text string
	instances       []keepalived.Instance
}

// nodes returns the hosts as they start. Each has its track files in dir/NAME.
func (r rollout) nodes(t *testing.T, dir string) []*node {
	var nodes []*node
	for i, priority := range r.priorities {
		n := &node{name: fmt.Sprint("n", i+1)}
		n.dir = dir + "/" + n.name
		n.text = "global_defs {\n" + r.global + "\n}\nvrrp_script proxy {\nscript /bin/true\n}\n"
		for j, name := range []string{"web", "db"} {
			body := fmt.Sprintf("%spriority %d\n", r.instance, priority)
			if r.master && i == 0 {
				body += "state MASTER\n"
			}
			if r.file != "" {
				n.text += fmt.Sprintf("track_file %s {\nfile %s/%[1]s\n%[3]s\n}\n", name, n.dir, r.file)
				body += "track_file { " + name + " }"
			}
			if n.text += instanceText(name, 51+j, body); r.group == "" {
				break
			}
		}
		if r.group != "" {
			n.text += groupText(r.group)
		}
		n.instances = parse(t, n.text)
		nodes = append(nodes, n)
	}
	return nodes
}

// doctor returns the changes for all of a host's instances.
func (n *node) doctor(nodes []*node) (changes []Change) {
	for i, instance := range n.instances {
		report := func(of *node) Host {
			_, tracked := Weight(of.instances[i], of.dir+"/"+instance.Name)
			return Host{Name: of.name, Priority: of.instances[i].Priority, Untracked: !tracked}
		}
		var peers []Host
		for _, other := range nodes {
			if other != n {
				peers = append(peers, report(other))
			}
		}
		changes = append(changes, Check(instance, instance.Name, n.dir, report(n), peers)...)
	}
	return changes
}

// carryOut pastes once on each host, and calls reload after each. Then doctor must have nothing to say.
func (r rollout) carryOut(t *testing.T, nodes []*node, reload func(*node)) {
	t.Helper()
	var collected [][]Change
	for _, n := range nodes {
		collected = append(collected, n.doctor(nodes))
	}
	for _, i := range r.order {
		n, changes := nodes[i], collected[i]
		if !r.collects {
			changes = n.doctor(nodes)
		}
		n.text = paste(n.text, changes)
		n.instances = parse(t, n.text)
		reload(n)
	}
	for _, n := range nodes {
		if left := n.doctor(nodes); len(left) > 0 {
			t.Fatalf("after %+v, %s still has %+v in:\n%s", r, n.name, left, n.text)
		}
	}
}

// The result is also held against the purpose of the numbers, rather than only against Check.
func TestOnePasteOnEachHostIsEnough(t *testing.T) {
	rollouts := slices.Clone(knownRollouts)
	for seed := range uint64(400) {
		rollouts = append(rollouts, generateRollout(seed, []int{3, 3, 3, 9}[seed%4]))
	}
	for _, r := range rollouts {
		nodes := r.nodes(t, trackDir)
		r.carryOut(t, nodes, func(*node) {})
		var unfit, fit []int
		for _, n := range nodes {
			web := n.instances[0]
			weight, _ := Weight(web, n.dir+"/web")
			if web.NoAccept || web.Priority+2*weight < topPriority || len(web.Scripts) > 0 && web.Scripts[0].Weight > 0 {
				t.Fatalf("after %+v, %s cannot be the target of a move:\n%s", r, n.name, n.text)
			}
			unfit, fit = append(unfit, web.Priority), append(fit, web.Priority+weight)
		}
		ladder := slices.Concat(slices.Sorted(slices.Values(unfit)), slices.Sorted(slices.Values(fit)), []int{topPriority})
		if !slices.IsSorted(ladder) || len(slices.Compact(slices.Clone(ladder))) != len(ladder) || slices.Min(fit) < slowestFit {
			t.Fatalf("after %+v: unfit %v, fit %v", r, unfit, fit)
		}
		if slices.Reverse(unfit); r.collects && r.file == "" && !slices.IsSorted(unfit) {
			t.Fatalf("after %+v, the hosts have changed their order: %v", r, unfit)
		}
	}
}
