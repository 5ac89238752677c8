package inspect

import (
	"slices"
	"strings"
)

// Diagnosis is what is wrong with a host's set-up. Its JSON only ever gains fields.
type Diagnosis struct {
	// OK is false when a finding is Broken.
	OK         bool      `json:"ok"`
	Findings   []Finding `json:"findings"`
	NotChecked []Gap     `json:"not_checked"`
}

// Gap is something that was not looked at.
type Gap struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// Diagnosis returns the view of `nomad-vip doctor`.
func (snap Snapshot) Diagnosis() Diagnosis {
	findings, hidden := snap.addUp().check(inDoctor)
	// Broken comes before advice.
	slices.SortStableFunc(findings, func(a, b Finding) int { return strings.Compare(string(b.Severity), string(a.Severity)) })
	return Diagnosis{OK: len(findings) == 0 || findings[0].Severity != Broken, Findings: findings, NotChecked: append(append([]Gap{}, snap.Unread...), hidden...)}
}
