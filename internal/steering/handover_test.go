package steering

import (
	"testing"
	"time"
)

func TestAHostThatDidNotTakeTheVIPIsNotTriedAgainWhileSomethingServes(t *testing.T) {
	w := newWorld(2, false, "a")
	n1, n2 := w.hosts[0], w.hosts[1]
	n2.hiddenFault, n1.eligible = true, false
	w.expect(t, 3*long, 1, 4*time.Second)
	n2.reconfigure(func() { n2.hiddenFault = false })
	w.jobs[0].breakOn(n1)
	w.expect(t, long, 1, 2*firstRetry)
	w.expectHolder(t, n2)
}

func TestADrainTriesAHostAgainThatDidNotTakeTheVIP(t *testing.T) {
	w := newWorld(2, false, "a")
	n1, n2 := w.hosts[0], w.hosts[1]
	n2.hiddenFault, n1.eligible = true, false
	w.expect(t, long, 1, 4*time.Second)
	n2.reconfigure(func() { n2.hiddenFault = false })
	w.expect(t, long, 0, 0)
	n1.setDrained(true)
	w.expect(t, long, 1, handover)
	w.expectHolder(t, n2)
}

// keepalived puts its timer back when its priority changes, so the old holder is elected again.
func TestAHostThatStoppedBeingFitDuringItsElectionIsTriedAgain(t *testing.T) {
	for name, spoil := range map[string]func(*host){
		"its copy is killed": func(h *host) { h.tasks[h.jobs[0]].crash() },
		"it is ineligible for a while": func(h *host) {
			h.eligible = false
			h.adviseAll()
			h.after(5*time.Second, func() { h.eligible = true })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(2, false, "a")
			n1, n2 := w.hosts[0], w.hosts[1]
			n1.tasks[w.jobs[0]].crash()
			w.after(10*time.Millisecond, func() { spoil(n2) })
			w.expect(t, time.Minute, 1, 4*advert)
			w.expectHolder(t, n1)
			if tried := n1.state.Tried; len(tried) > 0 { // a drain would try it in any case
				t.Fatalf("n1 would not try %s again:\n%s", tried, w)
			}

			n1.setDrained(true)
			w.expect(t, time.Minute, 1, handover)
			w.expectHolder(t, n2)
		})
	}
}

func TestAHandoverOnOldReportsIsNotHeldAgainstAHost(t *testing.T) {
	w := newWorld(2, false, "a", "b")
	n1, n2 := w.hosts[0], w.hosts[1]
	w.noServers = true
	n1.tasks[w.jobs[0]].crash()
	w.expect(t, 5*time.Second, 1, handover, handover)
	n2.setKeepalived(false)
	w.expect(t, time.Minute, 1, advert, advert)

	// n2 has forgotten that it had the VIP, as after a reboot.
	n2.arrived = time.Time{}
	n2.setKeepalived(true)
	w.run(time.Minute)
	w.noServers = false
	w.run(time.Minute)
	w.jobs[0].breakOn(n1)
	w.expect(t, time.Minute, 1, handover, handover)
	w.expectHolder(t, n2)
}
