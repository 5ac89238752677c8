package main

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// timeline prints each change in what it observes.
type timeline struct {
	began     atomic.Pointer[time.Time]
	observers []func()
	stop      func()
}

// newTimeline watches the kernel, Consul, and the program that answers on a port of the VIP.
func newTimeline(l *lab.Lab, port int, program string) *timeline {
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
	running.Go(func() {
		l.OnNewServer(ctx, port, func(name string, outage time.Duration) {
			t.print("client", fmt.Sprintf("%s answers from %s, after an outage of %d ms", program, name, outage.Milliseconds()))
		})
	})
	return t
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

// step counts the time from 0 again, and returns once all that do has brought about is printed.
func (t *timeline) step(title string, do func()) {
	fmt.Printf("\n%s.\n", title)
	t.restart()
	do()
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
