package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// HasDistinctProperty reports whether Refuses needs the Room of every node that runs the group's job.
func HasDistinctProperty(g model.Group) bool {
	return slices.ContainsFunc(g.Needs.Constraints, func(c model.Constraint) bool { return c.Operator == model.DistinctProperty })
}

// distinctHosts says how the node fails c, if that is a distinct_hosts, or returns "".
// Nomad's scheduler for system jobs ignores that constraint.
func (d *Destination) distinctHosts(g model.Group, c model.Constraint) string {
	on, err := strconv.ParseBool(c.Right)
	switch {
	case c.Operator != model.DistinctHosts, err == nil && !on, g.Type == "system", g.Type == "sysbatch":
	case d.groups[g.ID()] > 0:
		return "has a copy already, and the job asks for distinct_hosts"
	case d.counted(g, c) > 0:
		return "runs another group of the job, which asks for distinct_hosts"
	}
	return ""
}

// distinctProperty says how the node fails c, if that is a distinct_property, or returns "".
func (d *Destination) distinctProperty(g model.Group, c model.Constraint) string {
	limit, err := strconv.Atoi(cmp.Or(c.Right, "1"))
	if c.Operator != model.DistinctProperty || err != nil {
		return ""
	}
	value, has := d.Resolve(c.Left)
	if !has {
		return fmt.Sprintf("has no %s, which the job's distinct_property needs", c.Left)
	}
	count := 0
	for _, other := range d.cluster {
		if v, has := other.Resolve(c.Left); has && v == value {
			count += other.counted(g, c)
		}
	}
	if count >= limit {
		return fmt.Sprintf("has %s = %s, where the job has reached its distinct_property limit of %d", c.Left, value, limit)
	}
	return ""
}

// counted returns how many allocations on the node count against a group's distinct_hosts or distinct_property.
func (d *Destination) counted(g model.Group, c model.Constraint) (count int) {
	for id, n := range d.groups {
		if id == g.ID() || c.WholeJob && id.Job == g.Job {
			count += n
		}
	}
	return count
}
