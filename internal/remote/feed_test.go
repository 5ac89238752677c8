package remote

import (
	"context"
	"errors"
	"net/http/httptrace"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var errDown = errors.New("down")

// script is a Feed whose queries the test answers. The answer is its own index.
type script struct {
	Feed[uint64]
	t       *testing.T
	queries chan query
	wake    chan struct{}
	reports chan error
}

type query struct {
	Block
	ctx   context.Context
	index chan<- int // negative for a failure
}

// runFeed fails if a goroutine outlasts the scenario's context.
func runFeed(t *testing.T, scenario func(*testing.T, *script)) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{t: t, queries: make(chan query, 8), wake: make(chan struct{}, 1), reports: make(chan error, 64)}
		s.Wake, s.Report = s.wake, func(err error) { s.reports <- err }
		s.Query = func(ctx context.Context, block Block) (uint64, uint64, error) {
			answer := make(chan int)
			s.queries <- query{block, ctx, answer}
			select {
			case index := <-answer:
				if index < 0 {
					return 0, 0, errDown
				}
				return uint64(index), uint64(index), nil
			case <-t.Context().Done(): // so that a cancelled query can still be answered late
				return 0, 0, ctx.Err()
			}
		}
		s.Start(t.Context())
		scenario(t, s)
	})
}

// answer answers the next query, and returns it.
func (s *script) answer(index int) query {
	q := <-s.queries
	q.index <- index
	synctest.Wait()
	return q
}

// expect takes a negative number for no value.
func (s *script) expect(want int) {
	s.t.Helper()
	got := -1
	if value := s.Value(); value != nil {
		got = int(*value)
	}
	if got != want {
		s.t.Errorf("the value is %d, want %d", got, want)
	}
}

func TestFeedBlocksOnTheLastIndex(t *testing.T) {
	runFeed(t, func(t *testing.T, s *script) {
		s.expect(-1)
		for i, c := range []struct {
			asked  Block
			answer int
		}{
			{Block{}, 7},
			{Block{7, 2 * time.Second}, 7},
			{Block{7, 4 * time.Second}, 7},
			{Block{7, 8 * time.Second}, 7},
			{Block{7, 16 * time.Second}, 7},
			{Block{7, 25 * time.Second}, 9},
			{Block{9, 2 * time.Second}, 3}, // the index falls
			{Block{3, 2 * time.Second}, 0}, // to one that would not block
			{Block{1, 2 * time.Second}, -1},
			{Block{}, 1},
		} {
			q := <-s.queries
			if q.Block != c.asked {
				t.Errorf("query %d is %v, want %v", i, q.Block, c.asked)
			}
			time.Sleep(q.Wait)
			q.index <- c.answer
			<-s.wake
			s.expect(c.answer)
			if err := <-s.reports; errors.Is(err, errDown) != (c.answer < 0) {
				t.Errorf("query %d is reported as %v", i, err)
			}
		}
	})
}

func TestFeedReadsAtOnceAfterAQueryIsCutShort(t *testing.T) {
	runFeed(t, func(t *testing.T, s *script) {
		s.answer(7)
		s.answer(7)
		if q := s.answer(3); q.Block != (Block{}) {
			t.Errorf("the next query is %v, and would miss a restored snapshot", q.Block)
		}
		s.expect(3)
	})
}

func TestFeedPausesBetweenQueries(t *testing.T) {
	runFeed(t, func(t *testing.T, s *script) {
		var pauses []int64
		for _, index := range []int{1, 2, -1, -1, -1, -1, -1, -1, -1, 3, -1, 4} {
			began := time.Now()
			s.answer(index) // and nobody takes the wake-ups
			pauses = append(pauses, time.Since(began).Milliseconds())
		}
		if want := []int64{0, 50, 50, 100, 200, 400, 800, 1600, 2000, 2000, 50, 100}; !slices.Equal(pauses, want) {
			t.Errorf("got %v ms, want %v", pauses, want)
		}
	})
}

func TestCostlyAnswerIsReadLessOften(t *testing.T) {
	for read, want := range map[time.Duration]time.Duration{100 * time.Millisecond: 500 * time.Millisecond, 3 * time.Second: time.Second} {
		runFeed(t, func(t *testing.T, s *script) {
			time.Sleep(read)
			s.answer(1)
			s.answer(2)
			began := time.Now()
			s.answer(3)
			if got := time.Since(began); got != want {
				t.Errorf("after a read of %s the interval is %s, want %s", read, got, want)
			}
		})
	}
}

func TestAnswerThatGrowsIsReadLessOften(t *testing.T) {
	runFeed(t, func(t *testing.T, s *script) {
		s.answer(1)
		for i, c := range []struct{ wait, transfer, pause time.Duration }{
			{0, 100 * time.Millisecond, 400 * time.Millisecond},
			{0, 0, shortestSpacing},
			{time.Second, 0, 0},
			{0, 0, shortestSpacing},
		} {
			q := <-s.queries
			time.Sleep(c.wait)
			httptrace.ContextClientTrace(q.ctx).GotFirstResponseByte()
			time.Sleep(c.transfer)
			q.index <- i + 2
			answered := time.Now()
			s.queries <- <-s.queries
			if got := time.Since(answered); got != c.pause {
				t.Errorf("after a wait of %s and a transfer of %s the pause is %s, want %s", c.wait, c.transfer, got, c.pause)
			}
		}
	})
}

func TestRestartDropsEveryOlderAnswer(t *testing.T) {
	runFeed(t, func(t *testing.T, s *script) {
		s.answer(1)
		s.Start(t.Context()) // it runs already
		s.expect(1)
		old := <-s.queries

		s.Restart(t.Context())
		old.index <- 2
		synctest.Wait()
		s.expect(-1)
		if q := s.answer(3); q.Block != (Block{}) || old.ctx.Err() == nil {
			t.Errorf("the new query is %v, and the old one's context has error %v", q.Block, old.ctx.Err())
		}
		s.expect(3)
	})
}

func TestStopEndsTheQueriesAndClearsTheFailure(t *testing.T) {
	runFeed(t, func(t *testing.T, s *script) {
		s.answer(-1)
		<-s.reports
		s.Stop()
		s.Stop()
		time.Sleep(time.Hour)
		if err := <-s.reports; err != nil || len(s.reports)+len(s.queries) > 0 {
			t.Errorf("after Stop: report %v, %d more, and %d queries", err, len(s.reports), len(s.queries))
		}
		s.Start(t.Context())
		s.answer(5)
		s.expect(5)
		s.Stop()
		s.expect(-1)
	})
}

func TestDeadlineOutlastsTheServersJitter(t *testing.T) {
	if got := (Block{Wait: 32 * time.Second}).Deadline(); got != 34*time.Second+Timeout {
		t.Errorf("got %v", got)
	}
}
