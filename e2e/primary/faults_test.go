//go:build e2e || chaos

package primary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/inspect"
	"github.com/nomadvip/nomad-vip/internal/lease"
)

// A fault undoes itself. It may lose no write, unless it says so with MayHaveLost.
type fault struct {
	name string
	lay  func(c cluster, primary *lab.Host)
}

// unreplicated is how old a write may be that a dying primary takes with it. The link's delay is 20 ms; the rest is for a busy machine.
const unreplicated = time.Second

const supervisor lab.Program = `/vip/nomad-vip run `

var move = fault{"a move", func(c cluster, primary *lab.Host) {
	primary.Sh("nomad-vip move web " + c.Other(primary).Name)
	c.awaitPrimary(c.Other(primary))
}}

var drain = fault{"a drain", func(c cluster, primary *lab.Host) {
	id := primary.AwaitStatus("ready").ID
	_, err := c.Nomad.Nodes().UpdateDrain(id, &nomad.DrainSpec{Deadline: time.Hour}, false, nil)
	c.Must(err)
	primary.AwaitNode("drained", func(n *nomad.Node) error { return lab.Equal(n.DrainStrategy == nil, true) })
	c.awaitPrimary(c.others(primary)...)
	_, err = c.Nomad.Nodes().ToggleEligibility(id, true, nil)
	c.Must(err)
}}

var update = fault{"an update", func(c cluster, _ *lab.Host) {
	c.Must(lab.Equal(c.AwaitDeployment(c.Name, c.Deploy(c.Job())), "successful"))
}}

var jobStop = fault{"a purge of the job", func(c cluster, _ *lab.Host) {
	c.stopJob()
	c.Submit(c.Job())
}}

var powerCut = fault{"a power cut of every host", func(c cluster, _ *lab.Host) {
	c.powerOffAll()
	for _, h := range slices.Backward(c.Clients) {
		h.PowerOn()
	}
}}

var emptyDiskFirst = fault{"a cold start in which an empty disk comes first", func(c cluster, primary *lab.Host) {
	empty := c.Other(primary)
	c.powerOffAll()
	empty.Erase(c.Volume())
	began := time.Now()
	empty.PowerOn()
	c.AwaitHolder(empty)
	c.awaitNoCopyInStep(empty)
	c.mustStayUnpromoted(empty, began)
	for _, h := range c.others(empty) {
		h.PowerOn()
	}
}}

var crashInFirstSync = fault{"a crash of the primary during the others' first sync", func(c cluster, primary *lab.Host) {
	c.stopJob()
	for _, h := range c.others(primary) {
		h.Erase(c.Volume())
		c.cutReplication(h, primary)
	}
	c.Submit(c.Job())
	c.AwaitLease("the others to be behind", func(l inspect.Lease, _ inspect.Status) error {
		return cmp.Or(lab.Equal(l.Holder, primary.Name), lab.Equal(len(l.Behind), len(c.Clients)-1))
	})
	c.AwaitWrite()
	primary.End(c.Program, syscall.SIGKILL)
	c.awaitPrimary(primary)
	for _, h := range c.others(primary) {
		h.Heal()
	}
}}

var moveToALaggard = fault{"a move to a copy whose link is down", func(c cluster, primary *lab.Host) {
	laggard, began := c.Other(primary), time.Now()
	c.cutReplication(laggard, primary)
	// At first only -release can tell, and later -ready has.
	for _, cause := range []string{"", "is not in step"} {
		result := primary.Try("nomad-vip move web " + laggard.Name)
		c.Must(cmp.Or(lab.Equal(result.Code, 2), lab.Contains(result.Stdout, cause)))
		c.t.Log(strings.TrimSpace(result.Stdout))
		c.AwaitLease("it to be behind", func(l inspect.Lease, _ inspect.Status) error {
			return lab.Equal(fmt.Sprint(l.Behind), "["+laggard.Name+"]")
		})
		c.awaitPrimary(primary)
	}
	// Nor is it promoted when keepalived gives it the VIP.
	c.awaitRenewals(16 * time.Second)
	if len(c.Clients) == 2 {
		c.MoveVIP(laggard)
		c.awaitPrimary(primary)
	}
	c.Must(lab.Equal(c.FirstAck(laggard.Name, began).IsZero(), true))
	laggard.Heal()
}}

var partition = fault{"a VRRP partition", func(c cluster, primary *lab.Host) {
	rival, term := c.Other(primary), c.Record().Term
	rival.CutVRRP()
	c.Await("both to have the VIP", func() error { return lab.Equal(rival.Has(lab.VIP), true) })
	c.AwaitHolder(primary)
	c.AwaitWrite()
	c.awaitRenewals(12 * time.Second)
	c.Must(lab.Equal(rival.Has(lab.VIP), false))
	rival.Heal()
	c.Must(lab.Equal(c.AwaitSettled(), primary))
	c.Must(lab.Equal(c.Record().Term, term))
}}

var freeze = fault{"a frozen primary", func(c cluster, primary *lab.Host) {
	c.dies(func() { primary.Signal(c.Program, syscall.SIGSTOP) }, c.Clients...)
}}

var crash = fault{"a crash of the primary", func(c cluster, primary *lab.Host) {
	c.dies(func() { primary.End(c.Program, syscall.SIGKILL) }, c.Clients...)
}}

var supervisorKilled = fault{"a SIGKILL for the primary's run", func(c cluster, primary *lab.Host) {
	c.dies(func() { primary.End(supervisor, syscall.SIGKILL) }, c.Clients...)
}}

var powerOff = fault{"a power cut of the primary", func(c cluster, primary *lab.Host) {
	c.dies(primary.PowerOff, c.others(primary)...)
	primary.PowerOn()
}}

// Its clients still reach it, and its run is stopped too. All that it takes after the cut is lost.
var cutOff = fault{"a primary that is cut off from its peers and the servers", func(c cluster, primary *lab.Host) {
	c.dies(func() {
		primary.Drop("ip saddr != " + c.Switch.IP + " ip daddr != " + c.Switch.IP)
		primary.Signal(supervisor, syscall.SIGSTOP)
	}, c.others(primary)...)
	primary.Heal()
}}

var damagedRecord = fault{"a deleted and a damaged record", func(c cluster, primary *lab.Host) {
	term := c.Record().Term
	for _, command := range []string{"purge " + c.LeasePath(), "put -force " + c.LeasePath() + " lease=garbage"} {
		primary.Sh("nomad var " + command)
		c.awaitRenewals(4 * time.Second)
	}
	c.Must(lab.Equal(c.Record().Term, term))

	// With nothing running, only the copies' own files know which has data.
	empty := c.Other(primary)
	c.stopJob()
	primary.Sh("nomad var purge " + c.LeasePath())
	empty.Erase(c.Volume())
	empty.Sh("install -o " + c.Name + " /etc/passwd " + c.Volume() + "/nomad-vip." + c.Name + ".state")
	c.MoveVIP(empty)
	c.Submit(c.Job())
}}

func (c cluster) others(h *lab.Host) []*lab.Host {
	return slices.DeleteFunc(slices.Clone(c.Clients), func(other *lab.Host) bool { return other == h })
}

// awaitPrimary waits until one of these hosts takes a new write, and then the VIP does.
func (c cluster) awaitPrimary(hosts ...*lab.Host) {
	began := time.Now()
	c.Await(fmt.Sprint("a write on one of ", hosts), func() error {
		return lab.Equal(slices.ContainsFunc(hosts, func(h *lab.Host) bool { return !c.FirstAck(h.Name, began).IsZero() && h.Has(lab.VIP) }), true)
	})
	c.AwaitWrite()
}

// dies waits for a new term on one of the successors. What the old primary had not replicated may be lost.
func (c cluster) dies(kill func(), successors ...*lab.Host) {
	term, began := c.Record().Term, time.Now()
	kill()
	c.Await("a new term", func() error { return lab.Equal(c.Record().Term > term, true) })
	ended := time.Now()
	c.awaitPrimary(successors...)
	c.t.Logf("%d unreplicated writes were lost", c.MayHaveLost(began.Add(-unreplicated), ended))
}

// awaitRenewals waits until the primary has renewed its lease as often as it does in the time given.
func (c cluster) awaitRenewals(worth time.Duration) {
	n := uint64(worth / lease.RenewEvery)
	until := c.Record().Count + n
	c.Await(fmt.Sprint(n, " renewals"), func() error { return lab.Equal(c.Record().Count >= until, true) })
}

func (c cluster) stopJob() {
	c.Purge(c.Name)
	for _, h := range c.Clients {
		c.Await("the copy on "+h.Name+" to end", func() error { return lab.Equal(len(h.PIDs(supervisor)), 0) })
	}
}

// powerOffAll returns once Nomad has given the allocations up. The primary goes last, so that it has writes that no other has.
func (c cluster) powerOffAll() {
	primary := c.Holder()
	for _, h := range append(c.others(primary), primary) {
		h.PowerOff()
	}
	for _, h := range c.Clients {
		h.AwaitStatus("down")
	}
}

// cutReplication leaves the clients' connections alone.
func (c cluster) cutReplication(h, primary *lab.Host) {
	peers := "{ " + primary.IP + ", " + lab.VIP + ", " + h.IP + " }"
	h.Drop("meta l4proto tcp ip saddr " + peers + " ip daddr " + peers)
}

func (c cluster) awaitNoCopyInStep(behind *lab.Host) {
	c.AwaitLease("status to say what to do", func(l inspect.Lease, s inspect.Status) error {
		return cmp.Or(lab.Equal(fmt.Sprint(l.Behind), "["+behind.Name+"]"), lab.Contains(fmt.Sprint(s.ProblemCodes, s.Problems), "no_copy_in_step", "move -force web NODE"))
	})
}

// mustStayUnpromoted waits until the copy has run for twice the lease, and `status` says why it is not the primary.
func (c cluster) mustStayUnpromoted(h *lab.Host, since time.Time) {
	c.AwaitLease("it to be out of step for good", func(_ inspect.Lease, s inspect.Status) error {
		allocation, err := h.Task(c.Name, c.Name)
		if err != nil {
			return err
		}
		return cmp.Or(lab.Contains(fmt.Sprint(s.ProblemCodes), "out_of_step"), lab.Equal(time.Since(allocation.StartedAt) > 2*c.Record().Duration, true))
	})
	c.Must(lab.Equal(c.FirstAck(h.Name, since).IsZero(), true))
}
