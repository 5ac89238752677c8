//go:build race

package keepalived

// slowdown allows for the race detector in time limits.
const slowdown = 20
