package placement

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Resolver gives a target's value, and whether it has one.
type Resolver func(target string) (string, bool)

// Meets reports whether the node, as the servers see it, meets the group's VIP
// constraints and device requests.
func Meets(n model.Node, g model.Group) bool { return MeetsWith(g, n.Resolve, n.Devices) }

// MeetsWith is Meets with other values than the servers have.
func MeetsWith(g model.Group, resolve Resolver, devices map[string]bool) bool {
	for _, c := range g.Constraints {
		if !Holds(c, resolve) {
			return false
		}
	}
	// No two requests can share a device.
	missing := 0
	for _, d := range g.Devices {
		if d.Name != "" && (!devices[d.Name] || d.Count > 1) {
			return false
		}
		missing += d.Count
	}
	for _, held := range devices {
		if held {
			missing--
		}
	}
	return missing <= 0
}

// MeetsIfHeld evaluates a constraint on a held key for one of its two values.
func MeetsIfHeld(c model.Constraint, held bool) bool {
	values := map[string]string{c.HeldKey(): strconv.FormatBool(held)}
	return Holds(c, model.Node{Attributes: values, Meta: values}.Resolve)
}

// MovesWithVIP is false for a constraint that only picks out the candidates.
func MovesWithVIP(c model.Constraint) bool { return MeetsIfHeld(c, true) != MeetsIfHeld(c, false) }

// Holds evaluates the constraint as Nomad's scheduler does.
func Holds(c model.Constraint, resolve Resolver) bool {
	left, hasLeft := resolve(c.Left)
	right, hasRight := resolve(c.Right)
	switch c.Operator {
	case "is_set":
		return hasLeft
	case "is_not_set":
		return !hasLeft
	case "!=", "not":
		return left != right
	case model.DistinctHosts, model.DistinctProperty:
		return true // these relate allocations to each other, not to a node
	}
	if !hasLeft || !hasRight {
		return false
	}
	switch c.Operator {
	case "=", "==", "is":
		return left == right
	case "<":
		return order(left, right) < 0
	case "<=":
		return order(left, right) <= 0
	case ">":
		return order(left, right) > 0
	case ">=":
		return order(left, right) >= 0
	case "regexp":
		matched, _ := regexp.MatchString(right, left) // a bad pattern matches nothing
		return matched
	case "set_contains", "set_contains_all":
		have := members(left)
		return !slices.ContainsFunc(members(right), func(m string) bool { return !slices.Contains(have, m) })
	case "set_contains_any":
		have := members(left)
		return slices.ContainsFunc(members(right), func(m string) bool { return slices.Contains(have, m) })
	case "version", "semver":
		v, err := version.NewVersion(left)
		wanted, wantedErr := version.NewConstraint(right)
		// Unlike this library, Nomad's semver lets a pre-release meet a plain constraint.
		return err == nil && wantedErr == nil && (wanted.Check(v) || c.Operator == "semver" && wanted.Check(v.Core()))
	}
	// Nomad placed the allocation by an operator from a later release. Not
	// knowing it is no ground for a stop.
	return true
}

// order compares as numbers if both are, else as text.
func order(left, right string) int {
	l, leftErr := strconv.ParseFloat(left, 64)
	r, rightErr := strconv.ParseFloat(right, 64)
	if leftErr == nil && rightErr == nil {
		return cmp.Compare(l, r)
	}
	return cmp.Compare(left, right)
}

func members(set string) []string {
	out := strings.Split(set, ",")
	for i := range out {
		out[i] = strings.TrimSpace(out[i])
	}
	return out
}

// NeedsNodeDetail reports whether Meets looks at more of a node than the list
// of nodes carries, which is its ${node.*} values and its driver's attributes.
func NeedsNodeDetail(g model.Group) bool {
	for _, c := range g.Constraints {
		for _, target := range []string{c.Left, c.Right} {
			if scope, key := model.SplitTarget(target); scope == "meta" || scope == "attr" && !attribute.IsKey(key) {
				return true
			}
		}
	}
	return len(g.Devices) > 0
}
