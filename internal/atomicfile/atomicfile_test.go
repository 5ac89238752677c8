package atomicfile

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestAReaderFindsAWholeFileWhileItsNeighbourIsWrittenToo(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	var all sync.WaitGroup
	for _, name := range []string{"a", "b"} {
		path := filepath.Join(dir, name)
		write := func() {
			if err := Write(path, []byte(name)); err != nil {
				t.Error(err)
			}
		}
		write()
		all.Go(func() {
			for range 200 {
				write()
			}
		})
		all.Go(func() {
			for range 1000 {
				if text, err := os.ReadFile(path); string(text) != name {
					t.Errorf("%s holds %q: %v", name, text, err)
					return
				}
			}
		})
	}
	all.Wait()
	if left, err := os.ReadDir(dir); len(left) != 2 {
		t.Errorf("the directory holds %v: %v", left, err)
	}
}
