package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const beMainVariable = "NOMAD_VIP_TEST_MAIN"

// The run command takes over its process, so its tests start this binary again.
func TestMain(m *testing.M) {
	if os.Getenv(beMainVariable) != "" {
		main()
	}
	os.Exit(m.Run())
}

// invokeRun runs the command in a new network namespace, which holds no VIP.
func invokeRun(t *testing.T, args ...string) invocation {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, self, append([]string{"run", "-vip", "web=192.0.2.10"}, args...)...)
	var stdout, stderr bytes.Buffer
	cmd.Env = append(os.Environ(), beMainVariable+"=1", "GORACE=atexit_sleep_ms=0")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("input\n"), &stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return invocation{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func TestRunGivesTheCommandItsStreamsAndStatus(t *testing.T) {
	isolate(t)
	if err := os.Mkdir("local", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile("local/x", []byte("#!/bin/sh\ncat; echo \"$VIP_NAME $VIP_ADDRESS $*\"; exit 2\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	got := invokeRun(t, "-backup", "-kill-signal", "usr1", "-verify", `sh -c 'cat; echo "a  b"'`, "web", "--", "local/x", "-help", "--")
	want := invocation{2, "a  b\ninput\nweb 192.0.2.10 -help --\n", "nomad-vip: web: absent: started COMMAND\nnomad-vip: COMMAND exited with status 2\n"}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestRunRefusesBadInputOnAHostWithoutTheVIP(t *testing.T) {
	isolate(t)
	writeConf(t, "")
	// Commas separate the arguments.
	for line, want := range map[string]string{
		"-backup":                                        "NAME and COMMAND are missing",
		"web,true":                                       `"--" after it is missing`,
		"--,true":                                        `NAME or the "--" after it is missing`,
		",--,true":                                       "NAME is missing",
		"web,--":                                         "COMMAND is missing",
		"web,--,":                                        "COMMAND is missing",
		"web,-backup,--,true":                            `unexpected argument "-backup": flags come first`,
		"db,--,true":                                     `VIP "db" is not declared: the declared names are web`,
		"-vip,db,web,--,true":                            `"db" is not an IP address`,
		"web,--,no-such-program":                         `COMMAND: cannot run "no-such-program": executable file not found`,
		"web,--,./k.conf":                                `COMMAND: cannot run "./k.conf": permission denied`,
		"-check,local/x,web,--,true":                     `-check: cannot run "local/x"`,
		"-check,echo 'a,web,--,true":                     "a quote or bracket is never closed",
		"-check,true | true,web,--,true":                 "use sh -c",
		"-check, ,web,--,true":                           "names no program",
		"-check,true,-check,true,web,--,true":            "given twice",
		"-verify,false,web,--,true":                      "-verify exited with status 1",
		"-promote,true,web,--,true":                      "go together",
		"-demote,true,web,--,true":                       "go together",
		"-backup,-promote,true,web,--,true":              "-backup contradicts -promote",
		"-backup,-steer,web,--,true":                     "-backup contradicts -steer",
		"-kill-signal,SIGNOPE,web,--,true":               "not the name of a signal",
		"-kill-signal,STOP,web,--,true":                  "does not end a program",
		"-kill-timeout,-1s,web,--,true":                  "is negative",
		"-promote,true,-demote,true,web,--,true":         "-promote needs -ready",
		"-lease,1s,web,--,true":                          "too short to renew",
		"-lease,-15s,web,--,true":                        "too short to renew",
		"-lease,15,web,--,true":                          "missing unit",
		"-lease,15s,-backup,web,--,true":                 "-backup contradicts -lease",
		"-lease,15s,web,--,true":                         "this is no Nomad task",
		"-release,true,web,--,true":                      "-release needs -promote",
		"-state-dir,.,web,--,true":                       "-state-dir is of use only",
		"-lease=0,-promote,true,-demote,./x,web,--,true": `-demote: cannot run "./x"`,
	} {
		got := invokeRun(t, strings.Split(line, ",")...)
		if got.code != 1 || got.stdout != "" || !strings.HasPrefix(got.stderr, "nomad-vip: ") || !strings.Contains(got.stderr, want) || strings.Count(got.stderr, "\n") != 1 {
			t.Errorf("%q: got %+v, want %s", line, got, want)
		}
	}
}
