package plugin

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zclconf/go-cty/cty"
	"google.golang.org/grpc/status"

	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

// The handles of format 1. Nomad keeps them across an upgrade, so every later release must read them.
const (
	gateFormat1  = `{"format":1,"role":"wait_for","vip":"web","addresses":["192.0.2.119"]}`
	guardFormat1 = `{"format":1,"role":"exit_without","vip":"web","addresses":["192.0.2.119"]}`
)

// agent is Nomad, with one task at most.
type agent struct {
	*testing.T
	fakeHost
	driver *driver
}

var theTask = &wire.TaskRef{Id: "t1"}

func withAgent(t *testing.T, name string, scenario func(*agent)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			a := &agent{T: t}
			a.driver = newDriver("1.2.3", nil, a.watch)
			scenario(a)
		})
	})
}

// start takes the task's config as KEY=VALUE words.
func (a *agent) start(config string) (*wire.Handle, error) {
	values := map[string]cty.Value{}
	for word := range strings.FieldsSeq(config) {
		key, value, _ := strings.Cut(word, "=")
		values[key] = cty.StringVal(value)
	}
	task := &wire.Task{Id: theTask.Id, Name: "gate", AllocationId: "a1", CtyMsgpack: block[taskConfig](a.T, values)}
	started, err := a.driver.StartTask(a.Context(), &wire.Start{Task: task})
	return started.GetHandle(), err
}

func (a *agent) mustStart(config string) *wire.Handle {
	a.Helper()
	handle, err := a.start(config)
	if err != nil {
		a.Fatal(err)
	}
	return handle
}

func (a *agent) recoverFrom(ours string) error {
	_, err := a.driver.RecoverTask(a.Context(), &wire.Recover{Handle: &wire.Handle{Task: &wire.Task{Id: theTask.Id}, Ours: []byte(ours)}})
	return err
}

// expect waits for the task for an hour, in which during is called.
func (a *agent) expect(want string, during ...func()) {
	a.Helper()
	ctx, cancel := context.WithTimeout(a.Context(), time.Hour)
	defer cancel()
	outcome := make(chan string)
	go func() {
		switch ended, err := a.driver.WaitTask(ctx, theTask); {
		case ctx.Err() != nil:
			outcome <- "running"
		case err != nil:
			outcome <- err.Error()
		default:
			outcome <- strings.TrimSpace(fmt.Sprintf("exit %d %s", ended.GetExit().GetCode(), ended.GetError()))
		}
	}()
	for _, do := range during {
		synctest.Wait()
		do()
	}
	if got := <-outcome; got != want {
		a.Errorf("got %q, want %q", got, want)
	}
}

const (
	tripped  = "exit 1 this node does not hold VIP web"
	notFound = "task not found for given id"
)

func TestGatesAndGuardsFailClosed(t *testing.T) {
	for _, c := range []struct{ config, atStart, then, want string }{
		{"wait_for=web", "-web", "+web", "exit 0"},
		{"wait_for=web", "+web", "+web", "exit 0"},
		{"wait_for=VI.1", "-VI_1", "+VI_1", "exit 0"},
		{"wait_for=web", "-web -db", "-web +db", "running"},
		{"wait_for=web", "+web unknown", "+web unknown", "running"},
		{"wait_for=web", "-web", "+db", "running"},
		{"wait_for=web", "-web", "+renamed<web", "exit 0"},
		{"wait_for=web", "broken", "+web", "exit 0"},
		{"wait_for=web", "-web", "+web broken", "exit 0"},

		{"exit_without=web", "+web", "-web", tripped},
		{"exit_without=web", "-web", "-web", tripped},
		{"exit_without=web", "+web +db", "+web -db", "running"},
		{"exit_without=web", "-web unknown", "-web unknown", "running"},
		{"exit_without=web", "+web", "+db", "running"},
		{"exit_without=web", "+web", "-renamed<web", tripped},
		{"exit_without=web", "+web", "+renamed<web", "running"},
		{"exit_without=web", "+web", "broken", "running"},
		{"exit_without=web", "+web", "-web broken", tripped},
	} {
		withAgent(t, fmt.Sprintf("%s: %s then %s", c.config, c.atStart, c.then), func(a *agent) {
			a.show(reading(c.atStart))
			a.mustStart(c.config)
			a.expect(c.want, func() { a.show(reading(c.then)) })
		})
	}
}

func TestBadTaskFailsWithTheDeclaredNames(t *testing.T) {
	const oneKey = "set exactly one of wait_for and exit_without to a VIP's name, or only share to true"
	for config, want := range map[string]string{
		"":                             oneKey,
		"wait_for=":                    oneKey,
		"wait_for=web exit_without=db": oneKey,
		"wait_for=Web":                 `VIP "Web" is not declared`,
		"exit_without=\x1b[2J":         `VIP "\x1b[2J" is not declared`,
	} {
		withAgent(t, config, func(a *agent) {
			a.show(reading("+web -db"))
			if _, err := a.start(config); status.Convert(err).Message() != want+": the declared names are web, db" {
				a.Errorf("got %v, want %s", err, want)
			}
			a.expect(notFound)
		})
	}
}

func TestEndingAWaitingGateNeverOpensIt(t *testing.T) {
	withAgent(t, "stop", func(a *agent) {
		a.show(reading("-web"))
		a.mustStart("wait_for=web")
		a.expect("exit 143", func() { _, _ = a.driver.StopTask(a.Context(), theTask) })
		a.show(reading("+web"))
		a.expect("exit 143")
	})
	withAgent(t, "destroy", func(a *agent) {
		a.show(reading("-web"))
		a.mustStart("wait_for=web")
		a.expect("exit 143", func() { _, _ = a.driver.DestroyTask(a.Context(), theTask) })
		a.expect(notFound)
	})
}

func TestHandleFormat1(t *testing.T) {
	for _, c := range []struct{ config, handle, stays, ends, want string }{
		{"wait_for=web", gateFormat1, "-web", "+web", "exit 0"},
		{"exit_without=web", guardFormat1, "+web", "-web", tripped},
	} {
		withAgent(t, "writes "+c.config, func(a *agent) {
			a.show(reading(c.stays))
			h := a.mustStart(c.config)
			if string(h.Ours) != strings.Replace(c.handle, `,"addresses":["192.0.2.119"]`, "", 1) || h.Version != 1 || h.State != wire.Handle_RUNNING || h.Task.GetId() != theTask.Id {
				a.Errorf("got %v", h)
			}
		})
		withAgent(t, "recovers "+c.config, func(a *agent) {
			if err := a.recoverFrom(c.handle); err != nil {
				a.Fatal(err)
			}
			a.expect("running") // the kernel has yet to be read
			a.expect("running", func() { a.show(reading(c.stays)) })
			a.expect(c.want, func() { a.show(reading(c.ends)) })
		})
	}
}

func TestUnreadableHandleIsAnErrorAndNoExit(t *testing.T) {
	for _, handle := range []string{"", "{}", `{"format":2,"role":"wait_for","vip":"web"}`, `{"format":1,"role":"other","vip":"web"}`} {
		withAgent(t, handle, func(a *agent) {
			a.show(reading("+web"))
			if err := a.recoverFrom(handle); !strings.Contains(fmt.Sprint(err), "task handle") {
				a.Errorf("got %v", err)
			}
			a.expect(notFound)
		})
	}
}

func TestVIPThatCameAndWentWhileTheAgentWasDownOpensNoGate(t *testing.T) {
	withAgent(t, "reattach", func(a *agent) {
		a.show(reading("-web"))
		a.mustStart("wait_for=web")
		a.expect("running")
		a.show(reading("+web"))
		a.show(reading("-web"))
		if err := a.recoverFrom(gateFormat1); err != nil {
			a.Fatal(err)
		}
		a.expect("running")
	})
}

func TestTaskSaysWhatItWaitsFor(t *testing.T) {
	for config, want := range map[string]string{
		"wait_for=web":     "a1 gate t1: Waiting for VIP web to arrive on this node",
		"exit_without=db":  "a1 gate t1: Will end the allocation when VIP db leaves this node",
		"wait_for=db":      "a1 gate t1: Not waiting, since VIP db is on this node",
		"exit_without=web": "a1 gate t1: Ending the allocation, since VIP web is not on this node",
	} {
		withAgent(t, config, func(a *agent) {
			events := open(a.T, a.driver.TaskEvents)
			open(a.T, a.driver.TaskStats)
			a.show(reading("-web +db"))
			a.mustStart(config)
			note := events.only(a.T)
			if got := fmt.Sprintf("%s %s %s: %s", note.GetAllocationId(), note.GetTaskName(), note.GetTaskId(), note.GetMessage()); got != want {
				a.Errorf("got %q", got)
			}
		})
	}
	withAgent(t, "and starts though nobody listens", func(a *agent) {
		a.show(reading("-web"))
		for range cap(a.driver.notes) + 1 {
			a.mustStart("wait_for=web")
		}
	})
}

func TestRecoveredTaskSaysWhatItWaitsForOnceNomadWaits(t *testing.T) {
	withAgent(t, "gate", func(a *agent) {
		if err := a.recoverFrom(gateFormat1); err != nil {
			a.Fatal(err)
		}
		a.expect("running") // the kernel has yet to be read
		a.show(reading("-web"))
		if n := len(a.driver.notes); n != 0 {
			a.Fatalf("%d events came too early", n)
		}
		events := open(a.T, a.driver.TaskEvents)
		a.expect("running", func() { a.show(reading("-web +db")) })
		a.expect("running")
		if got := events.only(a.T).GetMessage(); got != "Waiting for VIP web to arrive on this node" {
			a.Errorf("got %q", got)
		}
	})
}
