package judge

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSetsOfPeriodsAgreeWithTheirMoments(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 0))
	draw := func() (all []Period) {
		for range dice.IntN(5) {
			from := dice.IntN(20)
			all = append(all, Period{at(float64(from)), at(float64(from + dice.IntN(5)))})
		}
		return all
	}
	for range 200 {
		a, b := draw(), draw()
		x, y := union(a...), union(b...)
		for second := -1.0; second < 26; second += 0.5 {
			now := moment(at(second))
			inA, inB := slices.ContainsFunc(a, now.overlaps), slices.ContainsFunc(b, now.overlaps)
			got := []bool{x.or(y).touches(now), x.and(y).touches(now), x.without(y).touches(now), x.covers(now)}
			if want := []bool{inA || inB, inA && inB, inA && !inB, inA}; !slices.Equal(got, want) {
				t.Fatalf("%v and %v at %v: got %v, want %v", a, b, second, got, want)
			}
		}
	}
}
