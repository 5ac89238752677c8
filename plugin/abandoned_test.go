package plugin

import (
	"os"
	"testing"
)

func TestOnlyAnUnusedPluginIsAbandonedWhenTheAgentDies(t *testing.T) {
	for _, used := range []bool{false, true} {
		agent, stderr, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		b, abandoned := &base{}, make(chan bool)
		go func() { abandoned <- b.abandoned(int(stderr.Fd())) }()
		b.mu.Lock()
		b.watching = used
		b.mu.Unlock()
		agent.Close()
		if got := <-abandoned; got == used {
			t.Errorf("used %t: abandoned is %t", used, got)
		}
		stderr.Close()
	}
}
