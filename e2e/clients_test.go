//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const (
	echoPort = 7
	vip6     = "2001:db8::100"
)

// silentServer returns run's arguments for a server that accepts connections and says nothing.
func silentServer(port int) []string {
	return strings.Fields(fmt.Sprintf("web -- /bin/busybox nc -ll -p %d -e /bin/busybox sleep 3600", port))
}

func awaitAccepting(l *lab.Lab, port int) {
	l.Await(fmt.Sprint("a server on port ", port), func() error {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		conn, err := l.Switch.Dial(ctx, "tcp", fmt.Sprint(lab.VIP, ":", port))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func TestCoreAMoveResetsWaitingClients(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, Keepalived: lab.Instance("web", 51, lab.VIP+"/24") +
		lab.Instance("web6", 52, vip6+"/64", "version 3") + lab.Instance("other", 53, lab.OtherVIP+"/24")})
	l.Submit(runJob(l, "host", "exec", true, silentServer(8001)...))
	bridged := runJob(l, "bridged", "exec", true, silentServer(80)...)
	bridged.TaskGroups[0].Networks = []*nomad.NetworkResource{{Mode: "bridge", ReservedPorts: []nomad.Port{{Label: "p", Value: 8002, To: 80}}}}
	l.Submit(bridged)
	// The program is not stopped here, so nothing closes its connections.
	follower := l.Idler("forwarded", "", "count = 2\nconstraint { distinct_hosts = true }", "")
	follower.TaskGroups[0].Networks = []*nomad.NetworkResource{{Mode: "bridge", ReservedPorts: []nomad.Port{{Label: "p", Value: 8003, To: 80}}}}
	follower.TaskGroups[0].Tasks[0].Config = map[string]any{"command": "/bin/busybox", "args": silentServer(80)[3:]}
	l.Submit(follower)
	for _, job := range []string{"host", "bridged", "forwarded"} {
		l.AwaitRunning(job, l.Clients...)
	}
	for _, h := range l.Clients {
		h.Echo(echoPort)
	}
	l.Move("web6", vip6, l.N1)
	l.Move("other", lab.OtherVIP, l.N1)

	waiting := []*lab.Waiting{l.Switch.Wait(lab.VIP, echoPort, 20), l.N1.Wait(lab.VIP, echoPort, 1), l.N2.Wait(lab.VIP, echoPort, 1)}
	for port := 8001; port <= 8003; port++ {
		awaitAccepting(l, port)
		waiting = append(waiting, l.Switch.Wait(lab.VIP, port, 2))
	}
	six, own, other := l.Switch.Wait(vip6, echoPort, 20), l.Switch.Wait(l.N1.IP, echoPort, 1), l.Switch.Wait(lab.OtherVIP, echoPort, 1)
	l.MoveVIP(l.N2)
	for _, w := range waiting {
		w.AwaitEnd()
	}
	l.Must(lab.Equal(six.Ended(), 0))
	l.Move("web6", vip6, l.N2)
	six.AwaitEnd()
	l.Must(lab.Equal(own.Ended()+other.Ended(), 0))

	restartAgentWith(l.N2, pluginBlock("reset_connections = false"))
	l.N2.AwaitAttribute("vip.web.held", "true")
	kept := l.Switch.Wait(lab.VIP, echoPort, 1)
	l.MoveVIP(l.N1)
	l.N2.AwaitAttribute("vip.web.held", "false")
	l.Must(lab.Equal(kept.Ended(), 0))
}

// Each host in turn gets the VIP back while it could still have sockets, or tracked flows, with the clients' ports.
func TestClientsThatReuseTheirPortsAreResetAtEachMove(t *testing.T) {
	const forwarded = 8003
	l := start(t, lab.Config{NoConsul: true, NoWatcher: true, Keepalived: lab.Instance("web", 51, lab.VIP+"/24", "virtual_ipaddress_excluded {", vip6+"/64", "}")})
	job := l.Idler("forwarded", "", "count = 2\nconstraint { distinct_hosts = true }", "")
	job.TaskGroups[0].Networks = []*nomad.NetworkResource{{Mode: "bridge", ReservedPorts: []nomad.Port{{Label: "p", Value: forwarded, To: 80}}}}
	job.TaskGroups[0].Tasks[0].Config = map[string]any{"command": "/bin/busybox", "args": silentServer(80)[3:]}
	l.Submit(job)
	l.AwaitRunning("forwarded", l.Clients...)
	for _, h := range l.Clients {
		h.Echo(echoPort)
	}
	for i := range 4 {
		awaitAccepting(l, forwarded)
		waiting := []*lab.Waiting{
			l.Switch.WaitFrom(2000, lab.VIP, echoPort, 20), l.Switch.WaitFrom(3000, vip6, echoPort, 20), l.Switch.WaitFrom(4000, lab.VIP, forwarded, 2),
		}
		l.MoveVIP(l.Clients[1-i%2])
		for _, w := range waiting {
			w.AwaitEnd()
		}
	}
	l.Await("n2 to have no socket on the VIP", func() error { return lab.Equal(l.N2.Sh("ss -Htna src "+lab.VIP+" or src ["+vip6+"]"), "") })
}

func TestNothingIsResetUntilAnotherHostHasTheVIP(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, NoWatcher: true, Keepalived: lab.Instance("web", 51, lab.VIP+"/24", "use_vmac")})
	l.N1.Echo(echoPort)
	conn, err := l.Switch.Dial(t.Context(), "tcp", fmt.Sprint(lab.VIP, ":", echoPort))
	l.Must(err)
	defer conn.Close()
	waiting := l.Switch.Wait(lab.VIP, echoPort, 5)
	l.N1.AwaitAttribute("vip.web.held", "true")

	l.Move("web", lab.VIP, nil)
	l.N1.AwaitAttribute("vip.web.held", "false")
	l.MoveVIP(l.N1)
	_, err = io.WriteString(conn, "x")
	l.Must(err)
	_, err = conn.Read(make([]byte, 1))
	l.Must(cmp.Or(err, lab.Equal(waiting.Ended(), 0), lab.Equal(strings.Contains(l.N1.Log("nomad"), "resetting"), false)))

	l.N1.AwaitAttribute("vip.web.held", "true")
	l.MoveVIP(l.N2)
	waiting.AwaitEnd()
}

func TestAnOrphanServesUntilAnotherHostHasTheVIP(t *testing.T) {
	const port = 8001
	l := start(t, lab.Config{NoConsul: true, Keepalived: lab.Instance("web", 51, lab.VIP+"/24", "virtual_ipaddress_excluded {", vip6+"/64", "}")})
	l.Submit(runJob(l, "site", "exec", true, httpdAfter("web", port)...))
	l.AwaitRunning("site", l.Clients...)
	l.AwaitServing(port, l.N1)
	l.N1.Echo(echoPort)
	waiting, program := l.Switch.Wait(lab.VIP, echoPort, 5), l.N1.PID(`^/bin/busybox httpd`)

	l.N2.SetFault("web", true)
	l.N1.Signal(lab.Keepalived, syscall.SIGSTOP)
	l.N1.End(lab.Keepalived, syscall.SIGKILL)
	awaitStatus(l, l.N2, "-consul-address=", 2, "*keepalived has died on n1 and left it there*")
	l.N1.AwaitAttribute("vip.web.held", "false")
	l.AwaitServing(port, l.N1)
	l.Must(cmp.Or(lab.Equal(l.N1.PID(`^/bin/busybox httpd`), program), lab.Equal(waiting.Ended(), 0)))

	l.Servers[0].PowerOff()
	l.N2.SetFault("web", false)
	l.AwaitHolder(l.N2)
	waiting.AwaitEnd()
	awaitListener(l, port, l.N2)
	l.AwaitServing(port, l.N2)
	l.Await("every address to have gone", func() error { return lab.Equal(l.N1.Has(vip6), false) })
	l.Must(lab.Equal(l.N1.Has(l.N1.IP), true))
}

func TestOneOfTwoOrphansStays(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, NoWatcher: true})
	l.N2.CutVRRP()
	for _, h := range l.Clients {
		h.AwaitAttribute("vip.web.held", "true")
		h.Signal(lab.Keepalived, syscall.SIGSTOP)
	}
	var killing sync.WaitGroup
	for _, h := range l.Clients {
		killing.Go(func() { h.Signal(lab.Keepalived, syscall.SIGKILL) })
	}
	killing.Wait()
	for _, h := range l.Clients {
		h.AwaitAttribute("vip.web.held", "false")
	}
	lab.AwaitCaughtUp(l.Clients...)
	l.Holder()
}

func TestAnAddressThatMayBeWantedIsNotDeleted(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, NoWatcher: true})
	// This stands for a keepalived that is reloading: a process of that name, with no VRRP socket.
	const reloading lab.Program = `^/tmp/keepalived `
	l.N1.Sh("cp /usr/bin/sleep /tmp/keepalived")
	l.N1.Spawn("reloading", "/tmp/keepalived", "3600")
	l.N1.PID(reloading)
	l.N1.Signal(lab.Keepalived, syscall.SIGSTOP)
	l.N1.End(lab.Keepalived, syscall.SIGKILL)
	l.N2.AwaitAttribute("vip.web.held", "true")
	l.Must(lab.Equal(l.N1.Has(lab.VIP), true))

	restartAgentWith(l.N1, pluginBlock("require_keepalived = false"))
	l.N1.AwaitAttribute("vip.web.held", "true")
	l.N1.End(reloading, syscall.SIGKILL)
	l.N1.Sh("ip address add 198.51.100.1/24 dev eth0")
	l.N1.AwaitNode("with a new address, which takes 10 s", func(n *nomad.Node) error {
		return lab.Contains(n.Attributes["unique.vip.host_addresses"], "198.51.100.1")
	})
	l.Must(lab.Equal(l.N1.Has(lab.VIP), true))

	restartAgentWith(l.N1, pluginBlock(""))
	l.AwaitHolder(l.N2)
}

func TestAnotherStopSignalHandsTheVIPOver(t *testing.T) {
	l := start(t, lab.Config{Steering: true, NoConsul: true})
	job := edit(l, l.File("examples/jobs/run.nomad.hcl"), "kill_timeout =", "kill_signal = \"SIGUSR1\"\nkill_timeout =")
	l.Submit(l.Parse(job, "driver=raw_exec"))
	l.Await("doctor to name the signal", func() error { return lab.Contains(l.N1.Try("nomad-vip doctor").Stdout, "broken: run_stop_signal") })
	l.N1.Sh("nomad job stop -detach ingress")
	l.AwaitRunning("ingress")

	l.Submit(l.Parse(edit(l, job, `"run", `, `"run", "-stop-signal=SIGUSR1", `), "driver=raw_exec"))
	l.AwaitRunning("ingress", l.Clients...)
	l.SettleOn(l.N1)
	l.Must(lab.Equal(strings.Contains(l.N1.Try("nomad-vip doctor").Stdout, "run_stop_signal"), false))
	l.N1.Sh("nomad alloc restart -task haproxy " + l.N1.RunningAllocation("ingress"))
	awaitStderr(l, l.N1, "ingress", "haproxy", "SIGUSR1: waiting for web to leave this host")
	l.N1.AwaitEvent("ingress", "haproxy", "Exit Code: 0")
	l.AwaitServing(ingressPort, l.N2)
}

func TestAProgramCanBindEveryAddressOfItsVIP(t *testing.T) {
	const last = "198.51.100.150"
	excluded := "virtual_ipaddress_excluded {\n"
	for i := range 150 {
		excluded += fmt.Sprintf("198.51.100.%d/32\n", i+1)
	}
	l := start(t, lab.Config{NoConsul: true, NoNomad: true, Keepalived: lab.Instance("web", 51, lab.VIP+"/24", "version 3", "advert_int 0.5", excluded, "}")})
	awaitBound := func(h *lab.Host, address string) {
		l.Await("a listener on "+h.Name, func() error { return lab.Contains(h.Sh("ss -Hltn"), address) })
	}
	for _, h := range l.Clients {
		h.Spawn("run", "nomad-vip", "run", "web", "--", "busybox", "httpd", "-f", "-p", last+":80")
	}
	for i := range 12 {
		l.MoveVIP(l.Clients[1-i%2])
		awaitBound(l.Clients[1-i%2], last+":80")
	}

	// The second address is tentative for a second or two, while the kernel looks for a duplicate.
	l.N1.Spawn("six", "nomad-vip", "run", "-vip", "both="+lab.OtherVIP+","+vip6, "both", "--", "busybox", "httpd", "-f", "-p", "["+vip6+"]:81")
	l.Await("run to wait", func() error { return lab.Contains(l.N1.Log("six"), "waiting") })
	l.N1.Sh("ip address add " + vip6 + "/64 dev eth0 && ip address add " + lab.OtherVIP + "/24 dev eth0")
	awaitBound(l.N1, "["+vip6+"]:81")

	// On a busy host the last address can come after the program has failed to bind it.
	l.N1.Spawn("late", "nomad-vip", "run", "-vip", "slow=203.0.113.1,203.0.113.2", "slow", "--", "busybox", "httpd", "-f", "-p", "203.0.113.2:82")
	l.N1.Sh("ip address add 203.0.113.1/32 dev eth0")
	l.Await("the program to fail", func() error { return lab.Contains(l.N1.Log("late"), "for lack of 203.0.113.2") })
	l.N1.Sh("ip address add 203.0.113.2/32 dev eth0")
	awaitBound(l.N1, "203.0.113.2:82")
}
