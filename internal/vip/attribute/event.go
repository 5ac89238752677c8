package attribute

import (
	"fmt"
	"regexp"
)

// Event is the text of a task event by which the plugin tells which VIP a gate or
// guard means. Only the plugin sees the name with Nomad's variables expanded.
// Every start of such a task has one, and later releases must read these texts.
type Event string

// The events.
const (
	GateShut     Event = "Waiting for VIP %s to arrive on this node"
	GateOpen     Event = "Not waiting, since VIP %s is on this node"
	GuardArmed   Event = "Will end the allocation when VIP %s leaves this node"
	GuardTripped Event = "Ending the allocation, since VIP %s is not on this node"
)

// About returns the event's message for a VIP.
func (e Event) About(name string) string { return fmt.Sprintf(string(e), name) }

var nameInEvent = regexp.MustCompile(` VIP ([A-Za-z0-9_-]+) `)

// NamedIn returns the VIP that an event's message is about, or "" for any other message.
func NamedIn(message string) string {
	if found := nameInEvent.FindStringSubmatch(message); found != nil {
		for _, e := range []Event{GateShut, GateOpen, GuardArmed, GuardTripped} {
			if e.About(found[1]) == message {
				return found[1]
			}
		}
	}
	return ""
}
