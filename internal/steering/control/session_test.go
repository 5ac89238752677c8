package control

import (
	"testing"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/share"
)

func TestTheLateEndOfARunIsNotTakenForItsSuccessors(t *testing.T) {
	c := Controller{sessions: map[*share.Session]share.Message{}}
	says := func(phase share.Phase) share.Message {
		return share.Message{Run: &share.Run{Run: hostreport.Run{VIP: "web", Task: "t"}, Phase: phase}}
	}
	crashed, restarted, another := &share.Session{Allocation: "a"}, &share.Session{Allocation: "a"}, &share.Session{Allocation: "b"}
	c.take(message{session: another, said: says(share.Ready)})
	c.take(message{session: restarted, said: says(share.Active)})
	c.take(message{session: crashed, said: says(share.Failing)})
	if news := c.take(message{session: crashed, gone: true}); len(news) != 1 || news[0].gone || news[0].said.Run.Phase != share.Active {
		t.Errorf("the crashed run's end gives %+v", news)
	}
	if news := c.take(message{session: restarted, gone: true}); len(news) != 1 || !news[0].gone {
		t.Errorf("the restarted run's end gives %+v", news)
	}
}
