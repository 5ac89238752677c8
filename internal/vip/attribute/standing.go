package attribute

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

const (
	// SteerNamespaces lists, with commas between, the namespaces whose jobs may steer.
	SteerNamespaces = "unique.vip.steer_namespaces"
	// Advised is "true" while a watcher tells the plugin about drains, other hosts and moves.
	Advised = "unique.vip.advised"

	standingSuffix = ".standing"
)

// StandingKey returns the attribute that has a vip.Standing, as JSON.
func StandingKey(name string) string { return OfThisNode + name + standingSuffix }

// OfStandings returns the attributes for a host's standings, by VIP name.
func OfStandings(standings map[string]vip.Standing) map[string]string {
	attrs := make(map[string]string, len(standings))
	for name, s := range standings {
		text, _ := json.Marshal(s) // it has nothing that cannot be written
		attrs[StandingKey(name)] = string(text)
	}
	return attrs
}

// Standing returns what OfStandings wrote for a VIP. The device plugin publishes none.
func Standing(attrs map[string]string, name string) (s vip.Standing, published bool) {
	err := json.Unmarshal([]byte(attrs[StandingKey(name)]), &s)
	return s, err == nil
}

// MaySteer reports whether a node lets the jobs of a namespace steer.
func MaySteer(attrs map[string]string, namespace string) bool {
	return slices.Contains(strings.Split(attrs[SteerNamespaces], ","), namespace)
}
