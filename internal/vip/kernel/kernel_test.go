package kernel

import (
	"errors"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
)

func TestOnlyAWholeDumpCounts(t *testing.T) {
	const torn, long = -1, oneBatch + 10
	for _, c := range []struct {
		name  string
		sizes []int // of the dumps that the kernel gives, all of which must be asked for
		want  int
	}{
		{"too short to tear", []int{3}, 3},
		{"said to be torn", []int{torn, torn, 3}, 3},
		{"long", []int{long, long}, long},
		{"torn without a word", []int{long - 1, long, long}, long},
		{"always said to be torn", slices.Repeat([]int{torn}, dumpTries), torn},
		{"never the same twice", []int{long, long + 1, long + 2, long + 3, long + 4}, torn},
	} {
		entries, err := confirmed(func() ([]int, error) {
			size := c.sizes[0]
			if c.sizes = c.sizes[1:]; size == torn {
				return nil, netlink.ErrDumpInterrupted
			}
			return make([]int, size), nil
		})
		got := len(entries)
		if errors.Is(err, netlink.ErrDumpInterrupted) {
			got = torn
		}
		if got != c.want || len(c.sizes) > 0 {
			t.Errorf("%s: got %d with %v left, want %d", c.name, got, c.sizes, c.want)
		}
	}
}
