package main

import (
	"fmt"
	"os"
)

// script stands in for the test that the lab expects.
type script struct {
	failed   bool
	cleanups []func()
}

func (*script) Helper()            {}
func (*script) Log(args ...any)    { fmt.Fprintln(os.Stderr, args...) }
func (s *script) Failed() bool     { return s.failed }
func (s *script) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *script) Fatal(args ...any) {
	s.failed = true
	s.end()
	s.Log(args...)
	os.Exit(1)
}

func (s *script) end() {
	for len(s.cleanups) > 0 {
		last := s.cleanups[len(s.cleanups)-1]
		s.cleanups = s.cleanups[:len(s.cleanups)-1]
		last()
	}
}
