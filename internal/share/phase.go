package share

import "slices"

// Phase is how far a `run` is from serving for the VIP.
type Phase string

// The phases. After Stopping only Failing can follow, and after that nothing.
const (
	// Starting could not take over yet: the VIP has not been read, Verify has
	// not passed, or the hook for the present state has still to succeed.
	Starting Phase = "starting"
	// Ready could take over. It lasts through the first tries of Promote.
	Ready Phase = "ready"
	// Active has started Command, or with hooks has promoted it.
	Active Phase = "active"
	// Proven has been active for ten seconds, and Check, if any, has passed.
	Proven Phase = "proven"
	// Failing means that Command ended by itself, or that Verify or Check
	// failed. It is reported before anything is cleaned up.
	Failing Phase = "failing"
	// Stopping means that a stop signal has come.
	Stopping Phase = "stopping"
)

// Known is false for any other word, such as one from a later release.
func (p Phase) Known() bool {
	return slices.Contains([]Phase{Starting, Ready, Active, Proven, Failing, Stopping}, p)
}
