package holderkey

import "testing"

func TestPublish(t *testing.T) {
	stakes := []struct {
		name                   string
		held, gained, adopting bool
	}{
		{"gained", true, true, false},
		{"holding", true, false, false},
		{"started with the VIP", true, false, true},
		{"without the VIP", false, false, false},
		{"started without the VIP", false, false, true},
	}
	for _, tc := range []struct {
		name string
		key  Key
		want []KeyReason // for each of the stakes
	}{
		{"absent", Key{}, []KeyReason{KeyGained, KeyCorrected, KeyCorrected, KeyCurrent, KeyCurrent}},
		{"ours", Key{1, "ours", "n1", "right", false}, []KeyReason{KeyGained, KeyCurrent, KeyCurrent, KeyReleased, KeyReleased}},
		{"ours, out of date", Key{1, "ours", "n1", "wrong", false}, []KeyReason{KeyGained, KeyCorrected, KeyCorrected, KeyReleased, KeyReleased}},
		{"ours, overwritten", Key{1, "ours", "n2", "n2", false}, []KeyReason{KeyGained, KeyCorrected, KeyCorrected, KeyReleased, KeyReleased}},
		{"another node's", Key{1, "other", "n2", "n2", false}, []KeyReason{KeyGained, KeyNotOurs, KeyNotOurs, KeyNotOurs, KeyNotOurs}},
		{"another watcher's for this node", Key{1, "other", "n1", "right", false}, []KeyReason{KeyGained, KeyNotOurs, KeyCorrected, KeyNotOurs, KeyReleased}},
		{"put by hand for this node", Key{1, "", "n1", "right", false}, []KeyReason{KeyGained, KeyCorrected, KeyCorrected, KeyReleased, KeyReleased}},
		{"put by hand for another", Key{1, "", "n2", "n2", false}, []KeyReason{KeyGained, KeyCorrected, KeyCorrected, KeyNotOurs, KeyNotOurs}},
		{"handed over on this node", Key{1, "other", "n1", "right", true}, []KeyReason{KeyGained, KeyCorrected, KeyCorrected, KeyReleased, KeyReleased}},
		{"handed over on another", Key{1, "other", "n2", "n2", true}, []KeyReason{KeyGained, KeyCorrected, KeyCorrected, KeyNotOurs, KeyNotOurs}},
	} {
		for i, s := range stakes {
			stake := Stake{Node: "n1", Session: "ours", Value: "right", Held: s.held, Gained: s.gained, Adopting: s.adopting}
			if got := Publish(stake, tc.key); got != tc.want[i] {
				t.Errorf("%s, key %s: got %s, want %s", s.name, tc.name, got, tc.want[i])
			}
		}
	}
	if got := Publish(Stake{Node: "n1", Session: "ours", Gained: true}, Key{1, "other", "n2", "n2", false}); got != KeyNotOurs {
		t.Errorf("a gain whose VIP has left: got %s, want %s", got, KeyNotOurs)
	}
}

func TestHolderDeletesAnotherNodesClaimOnlyIfHandedOver(t *testing.T) {
	for key, want := range map[Key]KeyReason{
		{1, "other", "n2", "{}", true}:  KeyReleased,
		{1, "other", "n2", "{}", false}: KeyNotOurs,
		{1, "", "n2", "{}", false}:      KeyNotOurs,
	} {
		if got := Publish(Stake{Node: "n1", Session: "ours", Replaces: true}, key); got != want {
			t.Errorf("%+v: got %s, want %s", key, got, want)
		}
	}
}

func TestHandOver(t *testing.T) {
	for key, want := range map[Key][2]KeyReason{ // with the VIP, and without
		{}:                             {KeyNotOurs, KeyNotOurs},
		{1, "ours", "n1", "n1", false}: {KeyHandedOver, KeyReleased},
		{1, "ours", "n1", "n1", true}:  {KeyCurrent, KeyReleased},
		{1, "next", "n1", "n1", false}: {KeyNotOurs, KeyNotOurs},
	} {
		if got := [2]KeyReason{HandOver(Stake{Session: "ours", Held: true}, key), HandOver(Stake{Session: "ours"}, key)}; got != want {
			t.Errorf("%+v: got %s, want %s", key, got, want)
		}
	}
}

func TestKeyReasonChanges(t *testing.T) {
	for reason, want := range map[KeyReason]bool{
		"gained": true, "corrected": true, "released": true, "handed_over": true,
		"current": false, "not_ours": false,
	} {
		if got := reason.Changes(); got != want {
			t.Errorf("%s: changes = %t, want %t", reason, got, want)
		}
	}
}
