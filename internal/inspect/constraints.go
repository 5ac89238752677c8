package inspect

import (
	"slices"
	"strconv"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// heldKey returns the constraint's key if that is vip.held or vip.NAME.held.
func heldKey(c model.Constraint) string {
	for _, key := range c.Keys() {
		if _, field := attribute.SplitKey(key); key == attribute.AnyHeld || field == attribute.FieldHeld {
			return key
		}
	}
	return ""
}

// meetsIfHeld evaluates a constraint on a held key for one of its two values.
func meetsIfHeld(c model.Constraint, held bool) bool {
	values := map[string]string{heldKey(c): strconv.FormatBool(held)}
	return placement.Meets(model.Node{Attributes: values, Meta: values}, model.Group{Constraints: []model.Constraint{c}})
}

// movesWithVIP is false for a constraint that only picks out the candidates.
func movesWithVIP(c model.Constraint) bool { return meetsIfHeld(c, true) != meetsIfHeld(c, false) }

// followsHolder reports whether Nomad places the group only where some VIP is.
func followsHolder(g model.Group) bool {
	return len(g.Devices) > 0 ||
		slices.ContainsFunc(g.Constraints, func(c model.Constraint) bool { return movesWithVIP(c) && meetsIfHeld(c, true) })
}
