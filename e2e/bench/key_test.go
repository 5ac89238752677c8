//go:build bench

package bench

import (
	"cmp"
	"context"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// whenKeys starts to wait until n keys under prefix have the value. The function
// that it returns says when they had.
func whenKeys(l *lab.Lab, prefix, value string, n int) func() time.Time {
	var at time.Time
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), l.Patience)
		defer cancel()
		for options := (&consul.QueryOptions{WaitTime: 10 * time.Second}).WithContext(ctx); ; {
			pairs, meta, err := l.Consul.KV().List(prefix, options)
			at = time.Now()
			found := 0
			for _, pair := range pairs {
				if string(pair.Value) == value {
					found++
				}
			}
			if err != nil || found == n {
				done <- cmp.Or(err, ctx.Err())
				return
			}
			options.WaitIndex = meta.LastIndex
		}
	}()
	return func() time.Time {
		l.Must(<-done)
		return at
	}
}

func TestKey(t *testing.T) {
	const other = "192.0.2.101"
	l := lab.Start(t, lab.Config{
		Client: lab.File(t, "examples/nomad/client-vips.hcl"),
		Keepalived: "global_defs {\nscript_user root\n}\n" + lab.File(t, "examples/keepalived/keepalived.conf") +
			lab.Instance("scripted", 52, other+"/24", `notify_master "/bin/sh /opt/notify.sh"`),
	})
	for _, h := range l.Clients {
		h.Write("/opt/notify.sh", "exec "+h.Sh("command -v consul | tr -d '\n'")+" kv put scripted/holder "+h.Name)
	}
	l.Move("scripted", other, l.N1)
	arrived := watchArrivals(l)
	var ours, scripted samples
	alternate(l, 20, func(from, to *lab.Host) {
		written := whenKeys(l, "nomad-vip/web/holder", to.Name, 1)
		failOver("web", from, to)
		ours = append(ours, written().Sub(arrived.of(l, to, lab.VIP)))

		written = whenKeys(l, "scripted/holder", to.Name, 1)
		failOver("scripted", from, to)
		scripted = append(scripted, written().Sub(arrived.of(l, to, other)))
	})
	row("VIP to Consul key: nomad-vip", ours.String())
	row("VIP to Consul key: notify script with consul kv put", scripted.String())
	target(t, "as a share of the script's time", ours.median().Seconds()/scripted.median().Seconds(), 0.2, "")
}
