package control

import (
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/share"
)

func TestARunIsNoLongerHeardOnceItsSuccessorHasBeen(t *testing.T) {
	c := Controller{sessions: map[*share.Session]share.Message{}}
	says := func(phase share.Phase) share.Message {
		return share.Message{Run: &share.Run{Run: hostreport.Run{VIP: "web", Task: "t"}, Phase: phase}}
	}
	crashed, restarted := &share.Session{Allocation: "a", Accepted: time.Unix(1, 0)}, &share.Session{Allocation: "a", Accepted: time.Unix(2, 0)}
	another := &share.Session{Allocation: "b", Accepted: time.Unix(3, 0)}
	c.take(message{session: another, said: says(share.Ready)})
	c.take(message{session: restarted, said: says(share.Active)})
	if news := c.take(message{session: crashed, said: says(share.Failing)}); len(news) != 0 || len(c.connectedRuns()) != 2 {
		t.Errorf("the crashed run's last word gives %+v, and a poll %+v", news, c.connectedRuns())
	}
	if news := c.take(message{session: crashed, gone: true}); len(news) != 0 {
		t.Errorf("the crashed run's end gives %+v", news)
	}
	if news := c.take(message{session: restarted, gone: true}); len(news) != 1 || !news[0].gone {
		t.Errorf("the restarted run's end gives %+v", news)
	}
}
