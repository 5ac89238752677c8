//go:build e2e

package harm

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// The plugin must not change a backup's priority during a handover, but may write its file again.
func TestOnlyAChangeOfPriorityDelaysABackupsTakeover(t *testing.T) {
	t.Parallel()
	// At -1 a backup waits for one advert interval, which leaves time for the write. A delay adds three.
	const delay = 3 * 2 * time.Second
	conf := strings.NewReplacer("weight 150", "weight 110", "nopreempt", "nopreempt\nadvert_int 2").Replace(lab.SteeredInstance("web", 51, lab.VIP+"/24", false))
	for _, c := range []struct {
		name, value string
		delayed     bool
	}{
		{"the same value", "-1", false},
		{"another value with the same priority", "-2", false},
		{"a higher priority", "1", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := lab.Start(t, lab.Config{NoNomad: true, NoConsul: true, NoKeepalived: true, Keepalived: conf})
			write := func(h *lab.Host, value string) { // by a rename, as the plugin does
				h.Write(lab.TrackDir+"/new", value+"\n")
				l.Must(os.Rename(h.Path(lab.TrackDir+"/new"), h.Path(lab.TrackDir+"/web")))
			}
			write(l.N1, "1")
			l.N1.StartKeepalived()
			l.AwaitHolder(l.N1)
			write(l.N2, "-1")
			l.N2.Spawn("keepalived", "keepalived", "--dont-fork", "--log-console", "--log-detail", "--no-syslog", "--vrrp")
			logged := func(words string) {
				l.Await("n2 to log "+words, func() error { return lab.Contains(l.N2.Log("keepalived"), words) })
			}
			logged("Entering BACKUP")

			write(l.N1, "-254")
			logged("received priority 0")
			written := time.Now()
			write(l.N2, c.value)
			l.AwaitHolder(l.N2)
			took := time.Since(written)
			t.Logf("n2 took over %s after the write", took)
			l.Must(lab.Equal(took > delay, c.delayed))
		})
	}
}
