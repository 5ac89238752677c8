package holderkey

// Key is a Consul key as last read. The zero value is an absent key.
type Key struct {
	Index uint64
	// Session is the session that locks it; none if it was put by hand.
	Session string
	// Node is the node that it names.
	Node  string
	Value string
	// HandedOver means that its watcher has stopped, and left it for a successor.
	HandedOver bool
}

// Stake is what one node knows and wants of one key.
type Stake struct {
	Node, Session string
	Held          bool
	// Value is what the key should be while it is this node's.
	Value string
	// Gained means that the VIP arrived and that this has yet to be written.
	Gained bool
	// Adopting claims the keys that name this node under another session. It is
	// true for one pass: when a watcher starts, and when the VIP has just left.
	Adopting bool
	// Replaces means that the key is another node's claim to a VIP that this node holds.
	Replaces bool
}

// KeyReason says why a key is or is not written.
type KeyReason string

// The reasons. The first four change the key.
const (
	KeyGained     KeyReason = "gained"      // written whatever it holds
	KeyCorrected  KeyReason = "corrected"   // written unless it has changed since the read
	KeyReleased   KeyReason = "released"    // deleted unless it has changed since the read
	KeyHandedOver KeyReason = "handed_over" // marked, unless it has changed since the read
	KeyCurrent    KeyReason = "current"
	KeyNotOurs    KeyReason = "not_ours"
)

// Changes reports whether the reason calls for a write or a deletion.
func (r KeyReason) Changes() bool { return r != KeyCurrent && r != KeyNotOurs }

// Publish decides on a holder key or on a claim. A key is taken from
// another running watcher only on a gain, so two holders cannot fight over it.
func Publish(s Stake, k Key) KeyReason {
	absent := k.Index == 0
	ours := !absent && k.Session == s.Session
	// No watcher keeps such a key right: it is absent, put by hand or handed over.
	unattended := k.Session == "" || k.HandedOver
	inherited := !absent && k.Node == s.Node && (s.Adopting || unattended)
	switch {
	case s.Held && s.Gained:
		return KeyGained
	case !s.Held && (ours || inherited), s.Replaces && k.HandedOver:
		return KeyReleased
	case !s.Held && absent, ours && k.Value == s.Value:
		return KeyCurrent
	case s.Held && (ours || inherited || unattended):
		return KeyCorrected
	}
	return KeyNotOurs
}

// HandOver decides on a key as the watcher stops.
func HandOver(s Stake, k Key) KeyReason {
	switch {
	case k.Session != s.Session:
		return KeyNotOurs
	case !s.Held:
		return KeyReleased
	case k.HandedOver:
		return KeyCurrent
	}
	return KeyHandedOver
}
