//go:build chaos

package primary

import (
	"flag"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/database"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

var (
	seeds     = flag.String("seeds", "1", "the seeds, each of which has a lab")
	duration  = flag.Duration("for", 10*time.Minute, "how long each lab gets new faults")
	handovers = flag.Int("handovers", 50, "how many planned handovers of each kind to make")
)

// Odd seeds have Redis, and even ones PostgreSQL. Every third has three hosts.
func TestRandomFaultsOnAPrimary(t *testing.T) {
	faults := []fault{
		move, drain, update, jobStop, powerCut, emptyDiskFirst, crashInFirstSync, moveToALaggard,
		partition, freeze, crash, supervisorKilled, powerOff, cutOff, damagedRecord,
	}
	for text := range strings.SplitSeq(*seeds, ",") {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		t.Run("seed="+text, func(t *testing.T) {
			config, random := lab.Config{}, rand.New(rand.NewPCG(seed, 0))
			if seed%3 == 0 {
				config.Clients = 3
			}
			c := start(t, []database.Kind{database.Postgres, database.Redis}[seed%2], config)
			for until := time.Now().Add(*duration); time.Now().Before(until); {
				c.lay(faults[random.IntN(len(faults))])
			}
		})
	}
}

func TestManyPlannedHandovers(t *testing.T) {
	eachKind(t, func(t *testing.T, kind database.Kind) {
		t.Parallel()
		for _, f := range []fault{update, drain, move} {
			t.Run(f.name, func(t *testing.T) {
				c := start(t, kind, lab.Config{})
				// An update may hand over twice.
				for first := c.Record().Term; c.Record().Term < first+uint64(*handovers); {
					c.lay(f)
				}
			})
		}
	})
}
