// Package backoff doubles the pause between tries, from first up to most.
package backoff

import "time"

// Next returns the pause that follows last, which is 0 before the first.
func Next(last, first, most time.Duration) time.Duration { return min(max(2*last, first), most) }

// Nth returns pause number n, counted from 0.
func Nth(n int, first, most time.Duration) time.Duration {
	if first > most>>n {
		return most
	}
	return first << n
}
