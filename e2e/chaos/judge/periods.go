package judge

import (
	"fmt"
	"slices"
	"time"
)

// forever ends a span that still lasts.
var forever = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)

// Period is a stretch of time, with both its ends.
type Period struct{ From, To time.Time }

func (p Period) String() string { return fmt.Sprintf("from %s to %s", Clock(p.From), Clock(p.To)) }

func (p Period) length() time.Duration  { return p.To.Sub(p.From) }
func (p Period) overlaps(q Period) bool { return !p.From.After(q.To) && !p.To.Before(q.From) }

func moment(at time.Time) Period                  { return Period{at, at} }
func before(at time.Time, d time.Duration) Period { return Period{at.Add(-d), at} }

func (p Period) widened(earlier, later time.Duration) Period {
	return Period{p.From.Add(-earlier), p.To.Add(later)}
}

// periods is a set of moments. Its periods are in order and do not touch.
type periods []Period

func union(all ...Period) periods {
	var set periods
	for _, p := range slices.SortedFunc(slices.Values(all), func(a, b Period) int { return a.From.Compare(b.From) }) {
		if last := len(set) - 1; last >= 0 && set[last].overlaps(p) {
			set[last].To = latest(set[last].To, p.To)
		} else {
			set = append(set, p)
		}
	}
	return set
}

func (set periods) or(other periods) periods { return union(slices.Concat(set, other)...) }

func (set periods) and(other periods) (both periods) {
	for _, p := range set {
		for _, q := range other {
			if p.overlaps(q) {
				both = append(both, Period{latest(p.From, q.From), earliest(p.To, q.To)})
			}
		}
	}
	return both
}

func (set periods) not() (gaps periods) {
	var from time.Time
	for _, p := range set {
		if p.From.After(from) {
			gaps = append(gaps, Period{from, p.From.Add(-1)})
		}
		from = p.To.Add(1)
	}
	if from.Before(forever) {
		gaps = append(gaps, Period{from, forever})
	}
	return gaps
}

func (set periods) without(other periods) periods { return set.and(other.not()) }
func (set periods) within(p Period) periods       { return set.and(periods{p}) }
func (set periods) touches(p Period) bool         { return slices.ContainsFunc(set, p.overlaps) }
func (set periods) covers(p Period) bool          { return !set.not().touches(p) }

// prolonged makes each period end later.
func (set periods) prolonged(d time.Duration) periods {
	longer := slices.Clone(set)
	for i := range longer {
		longer[i].To = longer[i].To.Add(d)
	}
	return union(longer...)
}

// longerThan returns the periods that are.
func (set periods) longerThan(d time.Duration) periods {
	return slices.DeleteFunc(slices.Clone(set), func(p Period) bool { return p.length() <= d })
}

// lasted returns the moments at which the set had lasted for d.
func (set periods) lasted(d time.Duration) periods {
	long := set.longerThan(d)
	for i := range long {
		long[i].From = long[i].From.Add(d)
	}
	return long
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
