package snapshot

import (
	"slices"
	"strconv"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// HeldKey returns the constraint's key if that is vip.held or vip.NAME.held.
func HeldKey(c decide.Constraint) string {
	for _, key := range c.Keys() {
		if _, field := attribute.SplitKey(key); key == attribute.AnyHeld || field == attribute.FieldHeld {
			return key
		}
	}
	return ""
}

// meetsIfHeld evaluates a constraint on a held key for one of its two values.
func meetsIfHeld(c decide.Constraint, held bool) bool {
	values := map[string]string{HeldKey(c): strconv.FormatBool(held)}
	return decide.Node{Attributes: values, Meta: values}.Meets(decide.Group{Constraints: []decide.Constraint{c}})
}

// MovesWithVIP is false for a constraint that only picks out the candidates.
func MovesWithVIP(c decide.Constraint) bool { return meetsIfHeld(c, true) != meetsIfHeld(c, false) }

// FollowsHolder reports whether Nomad places the group only where some VIP is.
func FollowsHolder(g decide.Group) bool {
	return len(g.Devices) > 0 ||
		slices.ContainsFunc(g.Constraints, func(c decide.Constraint) bool { return MovesWithVIP(c) && meetsIfHeld(c, true) })
}
