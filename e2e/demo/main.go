// Command demo fails a VIP over in the lab and prints what follows from it, as
// it happens. `make demo` runs it.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const (
	followerPort = 8080
	standbyPort  = 80
)

func main() { lab.Main(run) }

func run() int {
	s := &script{}
	defer s.end()
	fmt.Println("Starting three hosts in network namespaces: the server s1, and n1 and n2 with keepalived.")
	l := lab.Start(s, lab.Config{})
	fmt.Println("Running examples/jobs/follow.nomad.hcl and examples/jobs/standby.nomad.hcl.")
	l.Run("follow", "standby")
	l.AwaitServing(followerPort, l.N1)
	l.AwaitServing(standbyPort, l.N1)
	l.N2.AwaitTask("ingress", "gate", "running")

	t := newTimeline(l)
	for _, move := range [][2]*lab.Host{{l.N1, l.N2}, {l.N2, l.N1}} {
		fmt.Printf("\nPutting keepalived on %s in FAULT.\n", move[0].Name)
		t.restart()
		l.MoveVIP(move[1])
		l.AwaitServing(standbyPort, move[1])
		l.AwaitServing(followerPort, move[1])
		l.AwaitRunning("web", move[1])
		t.catchUp()
	}
	t.stop()
	fmt.Println("\nNo agent was restarted. Cleaning up.")
	return 0
}

// timeline prints each change in what it observes.
type timeline struct {
	began     atomic.Pointer[time.Time]
	observers []func()
	stop      func()
}

func newTimeline(l *lab.Lab) *timeline {
	t := &timeline{}
	t.restart()
	l.OnAddress(func(e lab.AddressEvent) {
		if e.IP == lab.VIP {
			t.print("kernel", map[bool]string{true: "the VIP arrived on ", false: "the VIP left "}[e.Added]+e.Host.Name)
		}
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.stop = func() { cancel(); running.Wait() }
	observe := func(source string, every time.Duration, read func() string) {
		observer := t.observer(source, read)
		t.observers = append(t.observers, observer)
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(every) {
				observer()
			}
		})
	}

	observe("consul", 5*time.Millisecond, func() string {
		holder, _ := l.Key("web")
		return "nomad-vip/web/holder is " + cmp.Or(holder, "absent")
	})
	for source, port := range map[string]int{"standby": standbyPort, "follower": followerPort} {
		observe(source, 5*time.Millisecond, func() string {
			return say(l.Probe(port, 3*time.Millisecond), "serving again on the VIP, from %s")
		})
	}
	for _, h := range l.Clients {
		observe("nomad", 50*time.Millisecond, func() string {
			if node, err := h.Node(); err == nil {
				return fmt.Sprintf("${attr.vip.held} is %s on %s", node.Attributes["vip.held"], h.Name)
			}
			return ""
		})
	}
	for status, format := range map[string]string{"stop": "allocation stopped on %s", "run": "allocation placed on %s"} {
		observe("follower", 50*time.Millisecond, func() (text string) {
			allocations, _ := l.Allocations("web")
			for _, a := range allocations {
				if a.DesiredStatus == status {
					text = say(a.NodeName, format)
				}
			}
			return text
		})
	}
	return t
}

// say returns "" for no name.
func say(name, format string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf(format, name)
}

// observer returns a function that prints what read says, if that is news.
func (t *timeline) observer(source string, read func() string) func() {
	var mu sync.Mutex
	last := read()
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if now := read(); now != "" && now != last {
			last = now
			t.print(source, now)
		}
	}
}

func (t *timeline) catchUp() {
	for _, observer := range t.observers {
		observer()
	}
}

func (t *timeline) restart() {
	now := time.Now()
	t.began.Store(&now)
}

func (t *timeline) print(source, text string) {
	fmt.Printf("%8.3f s  %-9s %s\n", time.Since(*t.began.Load()).Seconds(), source, text)
}

// script stands in for the test that the lab expects.
type script struct {
	failed   bool
	cleanups []func()
}

func (*script) Helper()            {}
func (*script) Log(args ...any)    { fmt.Fprintln(os.Stderr, args...) }
func (s *script) Failed() bool     { return s.failed }
func (s *script) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *script) Fatal(args ...any) {
	s.failed = true
	s.end()
	s.Log(args...)
	os.Exit(1)
}

func (s *script) end() {
	for len(s.cleanups) > 0 {
		last := s.cleanups[len(s.cleanups)-1]
		s.cleanups = s.cleanups[:len(s.cleanups)-1]
		last()
	}
}
