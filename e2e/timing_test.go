//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/inspect"
)

// pasteTiming puts a finding's lines at the end of the blocks that their comments name.
func pasteTiming(l *lab.Lab, conf string, f inspect.Finding) string {
	var end string
	for _, line := range f.Lines {
		switch {
		case strings.HasPrefix(line, "# In global_defs"):
			end = "# end of global_defs"
		case strings.HasPrefix(line, "# In vrrp_instance web"):
			end = "# end of web"
		}
		conf = edit(l, conf, end, line+"\n"+end)
	}
	return conf
}

func TestDoctorsLinesShortenTheFailoverAndMoveNothing(t *testing.T) {
	conf := "global_defs {\n# end of global_defs\n}\n" +
		lab.Instance("web", 51, lab.VIP+"/24", "authentication {", "auth_type PASS", "auth_pass secret", "}", "# end of web")
	l := start(t, lab.Config{NoConsul: true, Keepalived: conf})
	l.Submit(runIdler(l, "site", "", "count = 2\nconstraint { distinct_hosts = true }\n"+shareTask))
	const deadHolder, splitBrain = "slow_failover: up to 4s", "slow_failover: after a split brain"
	findings := awaitDoctor(l, l.N2, 0, deadHolder, splitBrain).Findings
	t.Log("\n" + l.N2.Sh("nomad-vip doctor"))
	var moves atomic.Int32
	l.OnAddress(func(e lab.AddressEvent) {
		if e.IP == lab.VIP && e.Added == (e.Host == l.N2) {
			moves.Add(1)
		}
	})

	conf = pasteTiming(l, conf, findings[1])
	for _, h := range slices.Backward(l.Clients) {
		h.Write(lab.KeepalivedConf, conf)
		h.ReloadKeepalived()
		awaitDoctor(l, h, 0, deadHolder)
	}

	conf = pasteTiming(l, conf, findings[0])
	l.N2.End(lab.Keepalived, syscall.SIGTERM)
	l.N1.Write(lab.KeepalivedConf, conf)
	l.N1.ReloadKeepalived()
	l.N2.Write(lab.KeepalivedConf, conf)
	l.N2.Sh(`nft 'table inet count { chain in { type filter hook prerouting priority 0; ip protocol 112 @th,0,4 3 counter; }; }'`)
	awaitAdverts := func(digits string) {
		l.Await("adverts of VRRP 3", func() error {
			return lab.Equal(l.N2.Try("nft list table inet count | grep -E 'packets "+digits+" '").Code, 0)
		})
	}
	awaitAdverts("[1-9][0-9]*")
	l.N2.StartKeepalived()
	awaitAdverts("[0-9]{3,}")
	for _, h := range l.Clients {
		awaitDoctor(l, h, 0)
	}
	l.Must(lab.Equal(moves.Load(), 0))
	l.Must(lab.Equal(l.N1.Sh("ps -o ni=,cls= -p $(cat /run/vrrp.pid) | xargs"), "-20 TS\n"))
	l.N1.PowerOff()
	l.AwaitHolder(l.N2)
}
