// Command demo plays the README's two set-ups in the lab, and prints what follows
// from each step as it happens. `make demo` runs it.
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

func main() {
	lab.Main(func() int {
		for _, part := range []func(*script){follow, takeOver} {
			s := &script{}
			part(s)
			s.end()
		}
		return 0
	})
}

func follow(s *script) {
	fmt.Println("1. Run a job where the VIP is")
	fmt.Println("\nStarting the server s1, and n1 and n2 with keepalived, the plugin and the watcher.")
	l := lab.Start(s, lab.Config{})
	fmt.Println("Running examples/jobs/follow.nomad.hcl, which has a constraint on ${attr.vip.held}.")
	l.Run("follow")
	l.AwaitServing(followerPort, l.N1)

	t := newTimeline(l, followerPort, "the job")
	t.step("Having keepalived on n1 give the VIP up", func() {
		l.MoveVIP(l.N2)
		l.AwaitServing(followerPort, l.N2)
	})
	t.stop()
	l.Await("status to catch up", func() error { return lab.Contains(l.N2.Try("nomad-vip status").Stdout, "in_place") })
	show(l.N2, "nomad-vip status")
}

func takeOver(s *script) {
	fmt.Println("\n2. Take over in milliseconds")
	fmt.Println("\nStarting the same hosts with steering, and the recommended keepalived.conf.")
	l := lab.Start(s, lab.Config{Steering: true, Keepalived: lab.RecommendedConf(s)})
	fmt.Println("Running examples/jobs/run.nomad.hcl, which is HAProxy under `nomad-vip run`.")
	l.Run("run")
	var holder, backup *lab.Host
	settle := func() {
		l.AwaitRunning("ingress", l.Clients...)
		for _, h := range l.Clients {
			h.AwaitTrackValue("web", "1")
			h.AwaitSteering("web", vip.SteeringFit)
		}
		holder = l.Holder()
		backup = l.Clients[1-slices.Index(l.Clients, holder)]
		l.AwaitServing(ingressPort, holder)
	}
	settle()

	t := newTimeline(l, ingressPort, "HAProxy")
	t.step("Running nomad-vip move web", func() {
		holder.Sh("nomad-vip move web && nomad-vip move -clear web")
		settle()
	})
	t.step("Draining "+holder.Name+", and making it eligible again", func() {
		holder.Sh("nomad node drain -self -enable -yes && nomad node eligibility -self -enable")
		settle()
	})
	t.step("Killing HAProxy on "+holder.Name, func() {
		holder.Signal(`^/usr/sbin/haproxy -W`, syscall.SIGKILL)
		l.AwaitServing(ingressPort, backup)
		settle()
	})
	t.step("Rolling out a new version of the job", func() {
		job := l.Example("run")
		job.TaskGroups[0].Tasks[1].Env = map[string]string{"VERSION": "2"}
		l.AwaitDeployment("ingress", l.Deploy(job))
		settle()
	})
	t.stop()
	show(holder, "nomad-vip history")
}

func show(h *lab.Host, command string) { fmt.Printf("\n$ %s\n%s", command, h.Sh(command)) }
