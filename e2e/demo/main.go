// Command demo plays an operator's day in the lab, and prints what follows from
// each step as it happens. `make demo` runs it.
package main

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

const (
	followerPort = 8080
	ingressPort  = 80
)

func main() { lab.Main(run) }

func run() int {
	s := &script{}
	defer s.end()
	fmt.Println("Starting three hosts in network namespaces: the server s1, and n1 and n2 with keepalived.")
	l := lab.Start(s, lab.Config{Steering: true})
	fmt.Println("Running examples/jobs/run.nomad.hcl, which is HAProxy under `nomad-vip run`, and examples/jobs/follow.nomad.hcl.")
	l.Run("run", "follow")
	settle := func() (holder, backup *lab.Host) {
		l.AwaitRunning("ingress", l.Clients...)
		for _, h := range l.Clients {
			h.AwaitTrackValue("web", "1")
			h.AwaitSteering("web", vip.SteeringFit)
		}
		holder = l.Holder()
		l.AwaitServing(ingressPort, holder)
		l.AwaitServing(followerPort, holder)
		return holder, l.Clients[1-slices.Index(l.Clients, holder)]
	}
	holder, backup := settle()

	t := newTimeline(l)
	step := func(title string, do func()) {
		fmt.Printf("\n%s.\n", title)
		t.restart()
		do()
		holder, backup = settle()
		t.catchUp()
	}
	step("Killing HAProxy on "+holder.Name, func() {
		holder.Signal(`^/usr/sbin/haproxy -W`, syscall.SIGKILL)
		l.AwaitServing(ingressPort, backup)
	})
	step("Draining "+holder.Name+", and making it eligible again", func() {
		holder.Sh("nomad node drain -self -enable -yes && nomad node eligibility -self -enable")
	})
	step("Rolling out a new version of the job", func() {
		job := l.Example("run")
		job.TaskGroups[0].Tasks[1].Env = map[string]string{"VERSION": "2"}
		l.Submit(job)
	})
	t.stop()
	fmt.Println("\nNo agent was restarted. Cleaning up.")
	return 0
}
