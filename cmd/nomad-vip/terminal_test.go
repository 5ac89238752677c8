package main

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyATerminalHasItsTextCutToItsHeight(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	if err := unix.IoctlSetWinsize(int(terminal.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 4, Col: 80}); err != nil {
		t.Fatal(err)
	}
	file, err := os.Create(t.TempDir() + "/out")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()

	text := strings.Repeat("line\n", 9)
	if got := fitScreen(terminal, text); !isTerminal(terminal) || got != "line\nline\n... more than the screen holds\n" {
		t.Errorf("a terminal gets %q, and counts as one: %t", got, isTerminal(terminal))
	}
	if got := fitScreen(file, text); isTerminal(file) || got != text {
		t.Errorf("a file gets %q, and counts as a terminal: %t", got, isTerminal(file))
	}
}
