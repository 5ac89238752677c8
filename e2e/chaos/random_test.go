//go:build chaos

package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
)

var (
	seeds    = flag.String("seeds", "1,2,3", "a lab for each of these `numbers`; an odd one has steering on, and 3, 7, 11 and so on have no job that follows or has a gate")
	duration = flag.Duration("for", 10*time.Minute, "how long to begin new rounds for")
	only     = flag.String("faults", "", "only the kinds of fault that match this `regexp`")
	overlap  = flag.Float64("overlap", 0.4, "the `share` of rounds with several faults")
)

// roundsPerCollection is how often Nomad is told to forget the allocations that have ended.
// It would keep them for an hour, and sending them to the watchers would fill a small machine.
const roundsPerCollection = 5

func TestRandomFaults(t *testing.T) {
	pattern, err := regexp.Compile(*only)
	if err != nil {
		t.Fatal(err)
	}
	chosen := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return !pattern.MatchString(k.name) })
	if len(chosen) == 0 {
		t.Fatalf("no kind of fault matches %q", *only)
	}
	var mu sync.Mutex
	var outcomes []outcome
	t.Cleanup(func() { fmt.Print(summary(chosen, outcomes)) })

	for _, text := range strings.Split(*seeds, ",") {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			t.Fatalf("%q is not a seed: give numbers, such as 1,2,3", text)
		}
		t.Run("seed="+text, func(t *testing.T) {
			t.Parallel()
			c, draw := startCluster(t, layout{steering: seed%2 == 1, followers: seed%4 != 3}), rounds(chosen, seed)
			for round, end := 1, time.Now().Add(*duration); time.Now().Before(end); round++ {
				o := c.play(draw()...)
				if round%roundsPerCollection == 0 {
					_ = c.Nomad.System().GarbageCollect() // if it fails, the next one does the work
				}
				t.Logf("%s settled in %4.1f s after %s", judge.Clock(time.Now()), o.settled.Seconds(), o.names())
				mu.Lock()
				outcomes = append(outcomes, o)
				mu.Unlock()
			}
			c.finish()
		})
	}
}

// rounds returns a function that draws the seed's next round. Faults that strike
// alone go through the kinds in order, from a point that depends on the seed, so
// that a few consecutive seeds soon measure them all.
func rounds(kinds []kind, seed uint64) func() []fault {
	dice := rand.New(rand.NewPCG(seed, 0))
	upTo := func(most time.Duration) time.Duration { return time.Duration(dice.Int64N(int64(most))) }
	next := int(seed%4) * len(kinds) / 4
	var deck []int
	return func() []fault {
		if dice.Float64() >= *overlap {
			next++
			return []fault{{kind: kinds[next%len(kinds)], lasts: 3*time.Second + upTo(7*time.Second), seed: dice.Uint64()}}
		}
		faults := make([]fault, 3+dice.IntN(6))
		var at time.Duration
		for i := range faults {
			if len(deck) == 0 {
				deck = dice.Perm(len(kinds))
			}
			// One in eight outlasts a Consul session and a Nomad heartbeat.
			lasts := upTo(10 * time.Second)
			if dice.IntN(8) == 0 {
				lasts += 22 * time.Second
			}
			faults[i] = fault{kind: kinds[deck[0]], at: at, lasts: lasts, astray: dice.IntN(3) == 0, seed: dice.Uint64()}
			deck, at = deck[1:], at+upTo(5*time.Second)
		}
		return faults
	}
}

func (o outcome) names() string {
	var names []string
	for _, f := range o.faults {
		names = append(names, f.name)
	}
	return strings.Join(names, "; ")
}

// summary returns the table of docs/failure-modes.md.
func summary(kinds []kind, outcomes []outcome) string {
	counts, total := map[string]int{}, 0
	alone := map[string][]outcome{}
	var several []outcome
	for _, o := range outcomes {
		for _, f := range o.faults {
			counts[f.name]++
			total++
		}
		if len(o.faults) == 1 {
			alone[o.names()] = append(alone[o.names()], o)
		} else {
			several = append(several, o)
		}
	}
	settled := func(o outcome) time.Duration { return o.settled }

	text := fmt.Sprintf("\n%d faults in %d rounds, with seeds %s. Seconds, median / longest.\n\n| Fault | Count | Alone |", total, len(outcomes), *seeds)
	for _, p := range probes {
		text += " " + p.name + " |"
	}
	text += " Settled |\n|---|" + strings.Repeat("--:|", len(probes)+3) + "\n"
	for _, k := range kinds {
		text += fmt.Sprintf("| %s | %d | %d |", k.name, counts[k.name], len(alone[k.name]))
		for i, p := range probes {
			probed := slices.DeleteFunc(slices.Clone(alone[k.name]), func(o outcome) bool { return len(o.layout.running(p.job)) == 0 })
			text += spread(probed, func(o outcome) time.Duration { return o.out[i] })
		}
		text += spread(alone[k.name], settled) + "\n"
	}
	return text + fmt.Sprintf("| rounds of several faults | %d |%s%s\n\n", len(several), strings.Repeat(" |", len(probes)+1), spread(several, settled))
}

// spread returns a cell with the median and the longest.
func spread(outcomes []outcome, of func(outcome) time.Duration) string {
	var seconds []float64
	for _, o := range outcomes {
		seconds = append(seconds, of(o).Seconds())
	}
	n := len(seconds)
	if n == 0 {
		return " |"
	}
	slices.Sort(seconds)
	return fmt.Sprintf(" %.1f / %.1f |", (seconds[(n-1)/2]+seconds[n/2])/2, seconds[n-1])
}
