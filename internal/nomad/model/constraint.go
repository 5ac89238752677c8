package model

import (
	"strings"

	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Constraint is a Nomad constraint. Either side may be a ${...} target.
type Constraint struct {
	Left, Operator, Right string
	// WholeJob marks a distinct_hosts or distinct_property in the job block, which counts the allocations of every group.
	WholeJob bool
}

// The operators that limit how many allocations may share a node, or a value of its attribute.
const (
	DistinctHosts    = "distinct_hosts"
	DistinctProperty = "distinct_property"
)

// DeviceRequest asks for Count VIP devices of one Name, or of any if it is empty.
type DeviceRequest struct {
	Name  string
	Count int
}

// Keys returns the VIP attributes and meta keys that the constraint names.
func (c Constraint) Keys() []string {
	var keys []string
	for _, target := range []string{c.Left, c.Right} {
		if key := VIPKey(target); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// VIPKey returns "vip.held" for ${attr.vip.held} or ${meta.vip.held}, and ""
// for a target that is not nomad-vip's.
func VIPKey(target string) string {
	if scope, key := SplitTarget(target); (scope == "attr" || scope == "meta") && attribute.IsKey(key) {
		return key
	}
	return ""
}

// SplitTarget takes ${SCOPE.KEY} apart. A literal has no scope.
func SplitTarget(target string) (scope, key string) {
	if inner, ok := strings.CutPrefix(target, "${"); ok {
		scope, key, _ = strings.Cut(strings.TrimSuffix(inner, "}"), ".")
	}
	return scope, key
}

// HeldKey returns the constraint's key if that is vip.held or vip.NAME.held.
func (c Constraint) HeldKey() string {
	for _, key := range c.Keys() {
		if _, field := attribute.SplitKey(key); key == attribute.AnyHeld || field == attribute.FieldHeld {
			return key
		}
	}
	return ""
}
