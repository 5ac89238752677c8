// Command demo plays an operator's day in the lab, and prints what follows from
// each step as it happens. `make demo` runs it.
package main

import (
	"fmt"
	"slices"
	"strings"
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
	following := true
	settle := func() (holder, backup *lab.Host) {
		l.AwaitRunning("ingress", l.Clients...)
		for _, h := range l.Clients {
			h.AwaitTrackValue("web", "1")
			h.AwaitSteering("web", vip.SteeringFit)
		}
		holder = l.Holder()
		l.AwaitServing(ingressPort, holder)
		if following {
			l.AwaitServing(followerPort, holder)
		}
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
	step("Draining "+holder.Name+", and making it eligible again", func() {
		holder.Sh("nomad node drain -self -enable -yes && nomad node eligibility -self -enable")
	})
	step("Stopping the job that follows. For its sake, a crash would not move the VIP", func() {
		following = false
		holder.Sh("nomad job stop web")
		for _, h := range l.Clients {
			l.Await("no follower in the report of "+h.Name, func() error {
				return lab.Equal(strings.Contains(h.Sh("nomad var get -item=report nomad/jobs/nomad-vip/reports/"+h.AwaitStatus("ready").ID), `"followers"`), false)
			})
		}
	})
	step("Killing HAProxy on "+holder.Name, func() {
		holder.Signal(`^/usr/sbin/haproxy -W`, syscall.SIGKILL)
		l.AwaitServing(ingressPort, backup)
	})
	step("Rolling out a new version of the job", func() {
		job := l.Example("run")
		job.TaskGroups[0].Tasks[1].Env = map[string]string{"VERSION": "2"}
		l.AwaitDeployment("ingress", l.Deploy(job))
	})
	t.stop()
	fmt.Println("\nNo agent was restarted. Cleaning up.")
	return 0
}
