//go:build bench

package bench

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestResets(t *testing.T) {
	const port, clients = 7, 10_000
	l := lab.Start(t, lab.Config{Steering: true, NoConsul: true, Keepalived: lab.RecommendedConf(t)})
	arrived := watchArrivals(l)
	var took samples
	var peak float64
	alternate(l, 4, func(from, to *lab.Host) {
		// It waits for a request that never comes. This process has no descriptors to spare for a server.
		from.Write("/tmp/waits.cfg", fmt.Sprintf("global\nmaxconn %d\nulimit-n %d\nno strict-limits\nfrontend f\nmode http\nbind :%d\ntimeout client 1h\n", clients+100, clients+1000, port))
		from.Spawn("haproxy", "haproxy", "-db", "-f", "/tmp/waits.cfg")
		l.Await("the server", func() error { return lab.Equal(from.Listens(port), true) })
		waiting := l.Switch.Wait(lab.VIP, port, clients)
		failOver("web", from, to)
		took = append(took, waiting.AwaitEnd().Sub(arrived.of(l, to, lab.VIP)))
		time.Sleep(7 * time.Second) // for the last round
		peak = max(peak, mebibytes(l, from.PID(lab.Plugin), "VmHWM"))
		from.End(`^haproxy `, syscall.SIGKILL)
	})
	row(fmt.Sprint("the VIP's arrival to the last reset of ", clients, " clients"), took.String())
	target(t, "the slowest of those", slices.Max(took).Seconds(), 1, " s")
	target(t, "the plugin's peak memory", peak, 40, " MiB")
}
