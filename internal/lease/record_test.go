package lease

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestFormat1StaysReadable(t *testing.T) {
	const record = `1 803ef780 {"stage":"serving","holder":"p","term":2,"sent":3,"duration":15000000000,"history":"h","primary":"c","count":9,"floor":4,"forced":"a"}`
	want := Record{Stage: Serving, Holder: "p", Term: 2, Sent: 3, Duration: Default, History: "h", Primary: "c", Count: 9, Floor: 4, Forced: "a"}
	if got, err := Decode[Record](record); got != want || err != nil {
		t.Errorf("got %+v, %v from %s", got, err, Encode(want))
	}
	const note = `1 e23d1d7a {"copy":"c","history":"h","count":9}` + "\r\n"
	if got, err := Decode[Note](note); got != (Note{"c", "h", 9}) || err != nil {
		t.Errorf("got %+v, %v from %s", got, err, Encode(Note{"c", "h", 9}))
	}
}

func TestAnyChangeToATextIsDamage(t *testing.T) {
	text := Encode(Record{Stage: Serving, Count: 7})
	for i := 1; i < len(text); i++ {
		for _, damaged := range []string{text[:i], text[:i] + "_" + text[i+1:], text[i:]} {
			if r, err := Decode[Record](damaged); err == nil && r != (Record{Stage: Serving, Count: 7}) {
				t.Errorf("%q gives %+v", damaged, r)
			}
		}
	}
}

func TestARecordOfALaterFormatIsLeftAlone(t *testing.T) {
	s, now := State{Config: Config{Duration: Default, Process: "p"}}, time.Unix(1, 0)
	s.Observe(Stored{7, "2" + Encode(Record{Stage: Failed})[1:]}, now, now)
	if write, ok := s.Decide(Input{Now: now.Add(time.Hour), HasVIP: true, Wanted: true}); ok || !errors.Is(s.Problem(), ErrLaterFormat) {
		t.Errorf("wrote %v, with the problem %v", write, s.Problem())
	}
}

func TestEachNameHasAPathOfItsOwn(t *testing.T) {
	if got, err := Path("my job/1.é", "VI_1", "a~b"); got != "nomad-vip/leases/my~20job~2f1~2e~c3~a9/VI_1/a~7eb" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := Path(strings.Repeat("j", 128), "web", "t"); err == nil {
		t.Error("Nomad would refuse that path")
	}
}
