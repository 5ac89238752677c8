//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/inspect"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestCoreOperatorsSpreadPauseAndMoveTwoVIPs(t *testing.T) {
	const port = 8088
	conf := strings.ReplaceAll(lab.File(t, "examples/keepalived/two-vips.conf"), "advert_int 0.1", "advert_int 0.9")
	s := startSteered(t, lab.Config{Keepalived: conf}, false)
	awaitAnswer := func(address string, from *lab.Host) {
		s.Await(address+" to answer from "+from.Name, func() error {
			name, err := s.Answer(address, port)
			return cmp.Or(err, lab.Equal(name, from.Name))
		})
	}
	awaitFit := func() {
		s.Await("both failovers to be ready", func() error {
			return lab.Equal(len(regexp.MustCompile(`(?m)^(web|api) +ready `).FindAllString(s.N1.Try("nomad-vip status").Stdout, -1)), 2)
		})
	}
	s.Run("run-two-vips")
	for _, h := range s.Clients {
		h.AwaitTrackValue("web", "1")
		h.AwaitTrackValue("api", "1")
	}

	// A host that is ineligible for a while gives up its VIP, and gets none back.
	s.N2.SetEligible(false)
	awaitAnswer(lab.VIP, s.N1)
	awaitAnswer(lab.OtherVIP, s.N1)
	s.N2.SetEligible(true)
	const spread = "nomad-vip move api n2"
	awaitStatus(s.Lab, s.N1, withoutConsul, 0, "*n1 holds both api and web*`"+spread+"`")
	s.N2.AwaitTrackValue("api", "1")
	s.Await("the move to be accepted", func() error { return lab.Equal(s.N1.Try(spread).Code, 0) })
	awaitAnswer(lab.OtherVIP, s.N2)
	s.Must(lab.Contains(s.N1.Sh("nomad-vip status"), "pinned to n2"))

	// Paused, the program restarts in place, also after a restart of the plugin.
	s.Must(lab.Contains(s.N1.Sh("nomad-vip pause web"), "paused"))
	s.Must(lab.Contains(s.N1.Sh("nomad-vip status"), "paused", "`nomad-vip resume web`"))
	s.MustMove("web", 2, "steering is paused")
	arrivals := s.Arrivals.Load()
	s.N1.End(lab.Plugin, syscall.SIGKILL)
	s.N1.End(lab.Program(`^/bin/busybox httpd -f -p `+lab.VIP), syscall.SIGKILL)
	awaitAnswer(lab.VIP, s.N1)
	s.Must(cmp.Or(lab.Equal(s.Arrivals.Load(), arrivals), lab.Equal(s.N1.TrackValue("web"), "1")))
	s.N1.End(lab.Keepalived, syscall.SIGTERM)
	awaitAnswer(lab.VIP, s.N2)
	awaitStatus(s.Lab, s.N1, withoutConsul, 2, "web not_ready - paused * from n1 to n2 (keepalived gone)")
	s.N1.StartKeepalived()

	s.Must(lab.Contains(s.N1.Sh("nomad-vip resume web"), "is not paused"))
	awaitFit()
	s.MustMove("web", 0, "web has moved from n2 to n1")
	awaitAnswer(lab.VIP, s.N1)

	var history inspect.History
	s.Must(json.Unmarshal([]byte(s.N2.Sh("nomad-vip history -json web")), &history))
	var moves []string
	for _, m := range history[max(0, len(history)-2):] {
		moves = append(moves, fmt.Sprint(m.From, " ", m.To, " ", m.Cause, " ", m.NoHolderMS != nil && *m.NoHolderMS < 4000))
	}
	s.Must(lab.Equal(strings.Join(moves, ", "), fmt.Sprintf("n1 n2 %s true, n2 n1 %s true", vip.CauseKeepalivedGone, vip.CauseRequest)))

	bashrc := s.N1.Sh(`XDG_CONFIG_HOME= unshare -m sh -ec 'mount -t tmpfs tmpfs ~root; cd ~root; touch .bashrc
		nomad-vip -autocomplete-install; cat .bashrc; nomad-vip -autocomplete-uninstall; cat .bashrc'`)
	s.Must(lab.Equal(strings.TrimSpace(bashrc), "complete -C "+lab.Binary+" nomad-vip"))
	nodes := slices.Sorted(strings.FieldsSeq(s.N1.Sh("COMP_LINE='nomad-vip move api ' nomad-vip")))
	s.Must(lab.Equal(strings.Join(nodes, " "), "n1 n2"))
}
