package decide

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Constraint is a Nomad constraint. Either side may be a ${...} target.
type Constraint struct{ Left, Operator, Right string }

// DeviceRequest asks for Count VIP devices of one Name, or of any if it is empty.
type DeviceRequest struct {
	Name  string
	Count int
}

// Keys returns the VIP attributes and meta keys that the constraint names.
func (c Constraint) Keys() []string {
	var keys []string
	for _, target := range []string{c.Left, c.Right} {
		if key := vipKey(target); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// vipKey returns "vip.held" for ${attr.vip.held} or ${meta.vip.held}, and ""
// for a target that is not nomad-vip's.
func vipKey(target string) string {
	if scope, key := split(target); (scope == "attr" || scope == "meta") && attribute.IsKey(key) {
		return key
	}
	return ""
}

// split takes ${SCOPE.KEY} apart. A literal has no scope.
func split(target string) (scope, key string) {
	if inner, ok := strings.CutPrefix(target, "${"); ok {
		scope, key, _ = strings.Cut(strings.TrimSuffix(inner, "}"), ".")
	}
	return scope, key
}

// resolver gives a target's value, and whether it has one.
type resolver func(target string) (string, bool)

func (n Node) resolve(target string) (value string, ok bool) {
	if !strings.HasPrefix(target, "${") {
		return target, true
	}
	switch scope, key := split(target); scope {
	case "attr":
		value, ok = n.Attributes[key]
	case "meta":
		value, ok = n.Meta[key]
	case "node":
		value, ok = map[string]string{
			"unique.id": n.ID, "unique.name": n.Name, "datacenter": n.Datacenter, "class": n.Class, "pool": n.Pool,
		}[key]
	}
	return value, ok
}

// Meets reports whether the node, as the servers see it, meets the group's VIP
// constraints and device requests.
func (n Node) Meets(g Group) bool { return meets(g, n.resolve, n.Devices) }

func meets(g Group, resolve resolver, devices map[string]bool) bool {
	for _, c := range g.Constraints {
		if !c.holds(resolve) {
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

// holds evaluates the constraint as Nomad's scheduler does.
func (c Constraint) holds(resolve resolver) bool {
	left, hasLeft := resolve(c.Left)
	right, hasRight := resolve(c.Right)
	switch c.Operator {
	case "is_set":
		return hasLeft
	case "is_not_set":
		return !hasLeft
	case "!=", "not":
		return left != right
	case "distinct_hosts", "distinct_property":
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
func (g Group) NeedsNodeDetail() bool {
	for _, c := range g.Constraints {
		for _, target := range []string{c.Left, c.Right} {
			if scope, key := split(target); scope == "meta" || scope == "attr" && !attribute.IsKey(key) {
				return true
			}
		}
	}
	return len(g.Devices) > 0
}
