// Package move is the commands `move`, `pause` and `resume`. Each checks a request against
// what the hosts report, leaves it in Nomad for the watchers, and waits for the result.
package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const (
	// timeout covers the move itself, and twice the ten seconds that a report may take as an attribute.
	timeout = 30 * time.Second
	poll    = 100 * time.Millisecond
)

// Cluster is what a move needs of Nomad.
type Cluster interface {
	Nodes(context.Context, remote.Block) ([]nomad.Node, uint64, error)
	MoveRequests(ctx context.Context, namespace string, block remote.Block) (map[string]nomad.MoveRequest, uint64, error)
	RequestMove(ctx context.Context, namespace, name, nodeID string, replaces uint64) (uint64, error)
	SetPaused(ctx context.Context, namespace, name string, paused bool) error
	ForceLease(ctx context.Context, namespace, path, allocation string) (time.Duration, error)
}

// Mover moves one VIP.
type Mover struct {
	Cluster Cluster
	// Reports reads the report variables.
	Reports func(context.Context, remote.Block) (nomad.Reports, uint64, error)
	// Namespace is the watcher's.
	Namespace, VIP string
}

func (m Mover) hosts(ctx context.Context) ([]host, error) {
	nodes, _, err := m.Cluster.Nodes(ctx, remote.Block{})
	if err == nil {
		reports, _, _ := m.Reports(ctx, remote.Block{}) // without them the attributes serve, only later
		reports.Add(nodes)
		err = checkDeclared(nodes, m.VIP)
	}
	return hostsOf(nodes, m.VIP), err
}

// find returns a node, and all that share its VIP.
func (m Mover) find(ctx context.Context, node string) (target host, hosts []host, err error) {
	if hosts, err = m.hosts(ctx); err == nil {
		target, err = findTarget(hosts, node)
	}
	return target, beside(target, hosts), err
}

// To moves the VIP to a node, and returns a line that says what happened.
func (m Mover) To(ctx context.Context, node string) (string, error) {
	target, hosts, err := m.find(ctx, node)
	if err == nil {
		err = check(hosts, target)
	}
	if err != nil {
		return "", err
	}
	serial, err := m.Cluster.RequestMove(ctx, m.Namespace, m.VIP, target.ID, 0)
	if err != nil {
		return "", err
	}
	arrived := func(h host) bool {
		if h.ID == target.ID {
			return h.holds && h.Steering == vip.SteeringChosen && every(h.leases, hostreport.Leased.Serves)
		}
		return !h.holds || !h.declared.Overlaps(target.declared)
	}
	refuses := func(h host) bool {
		return h.holds && slices.ContainsFunc(hosts, func(before host) bool { return before.ID == h.ID && h.refused().After(before.refused()) })
	}
	after, err := m.await(ctx, isNot(serial), func(now []host) bool { return every(now, arrived) || slices.ContainsFunc(now, refuses) })
	switch refusers := namesOf(after, refuses); {
	case errors.Is(err, errTimedOut), err == nil && refusers != nil:
		// Left standing, the request could take effect when nobody expects it.
		if _, err := m.Cluster.RequestMove(ctx, m.Namespace, m.VIP, "", serial); err != nil && !errors.Is(err, nomad.ErrSuperseded) {
			return "", fmt.Errorf("%s has not taken %s, and the request could not be withdrawn: %w", target.Name, m.VIP, err)
		}
		if refusers != nil {
			return "", Refusal(refusers[0] + " keeps it, since a job's -release failed there: see `nomad alloc logs -stderr`")
		}
		return "", Refusal(fmt.Sprintf("%s did not take and keep it within %s, so the request is withdrawn; it is on %s; see `nomad-vip status`",
			target.Name, timeout, holders(beside(target, after))))
	case err != nil:
		return "", err
	case target.holds:
		return fmt.Sprintf("%s is on %s, and stays there", m.VIP, target.Name), nil
	}
	return fmt.Sprintf("%s has moved from %s to %s, and stays there", m.VIP, holders(hosts), target.Name), nil
}

// Away moves the VIP to the best other host that is ready.
func (m Mover) Away(ctx context.Context) (string, error) {
	hosts, err := m.hosts(ctx)
	if err != nil {
		return "", err
	}
	best, err := findBest(hosts)
	if err != nil {
		return "", err
	}
	return m.To(ctx, best.ID)
}

// Clear ends the pin that the last move made.
func (m Mover) Clear(ctx context.Context) (string, error) {
	if _, err := m.hosts(ctx); err != nil {
		return "", err
	}
	serial, err := m.Cluster.RequestMove(ctx, m.Namespace, m.VIP, "", 0)
	if err != nil {
		return "", err
	}
	chosen := func(h host) bool { return h.Ready && h.Steering == vip.SteeringChosen }
	after, err := m.await(ctx, isNot(serial), func(now []host) bool { return !slices.ContainsFunc(now, chosen) })
	if errors.Is(err, errTimedOut) {
		err = Refusal(fmt.Sprintf("%s has not heard of it within %s, and will once its watcher runs", vip.Abridge(namesOf(after, chosen)), timeout))
	}
	return fmt.Sprintf("%s is no longer kept on a node: keepalived's own order holds", m.VIP), err
}

func holders(hosts []host) string {
	return cmp.Or(vip.Abridge(namesOf(hosts, func(h host) bool { return h.holds })), "no node")
}

func every[T any](list []T, test func(T) bool) bool {
	return !slices.ContainsFunc(list, func(item T) bool { return !test(item) })
}

var errTimedOut = errors.New("timed out")

type request = nomad.MoveRequest

func isNot(serial uint64) func(request) bool {
	return func(r request) bool { return r.Serial != serial }
}

// await returns the hosts once done is true of them, unless another request has overtaken
// this one. The VIP's move may cut off a call, so a failed one is repeated.
func (m Mover) await(ctx context.Context, overtaken func(request) bool, done func([]host) bool) ([]host, error) {
	for giveUp := time.Now().Add(timeout); ; {
		hosts, err := m.hosts(ctx)
		requests, _, requestsErr := m.Cluster.MoveRequests(ctx, m.Namespace, remote.Block{})
		switch err = cmp.Or(err, requestsErr); {
		case err == nil && overtaken(requests[m.VIP]):
			return hosts, Refusal(nomad.ErrSuperseded.Error() + ", and that one stands")
		case err == nil && done(hosts):
			return hosts, nil
		case time.Now().After(giveUp) && err != nil:
			return hosts, fmt.Errorf("the request stands, but its result is not known: %w", err)
		case time.Now().After(giveUp):
			return hosts, errTimedOut
		case !remote.Pause(ctx, poll):
			return hosts, errors.New("interrupted: the request stands, and `nomad-vip status` shows its result")
		}
	}
}
