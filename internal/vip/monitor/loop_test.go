package monitor

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

func TestTheLastAnswerIsUnknownWhileAReadIsSlow(t *testing.T) {
	for took, want := range map[time.Duration]bool{readTimeout - 1: false, readTimeout + 1: true} {
		synctest.Test(t, func(t *testing.T) {
			m := New(Config{Log: hclog.NewNullLogger()})
			m.publish(vip.Reading{States: []vip.State{{Reason: vip.Held}}})
			returned := m.unknownIfSlow()
			time.Sleep(took)
			if got, _ := m.Readings.Get(); got.Unknown != want || !got.States[0].Held() {
				t.Errorf("%s into a read: got %+v", took, got)
			}

			returned()
			m.publish(vip.Reading{})
			time.Sleep(time.Minute)
			if got, _ := m.Readings.Get(); got.Unknown {
				t.Errorf("after a read of %s, the next answer became unknown", took)
			}
		})
	}
}
