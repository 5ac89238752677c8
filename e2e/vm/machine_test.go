//go:build vm

package vm

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

var keep = flag.String("keep", "", "leave the machine running, with its files and qemu.pid in this `directory`, or go on with the one that is there")

const (
	checkout = "../.."
	// base has what scripts/vm.sh made.
	base = checkout + "/.tools/vm"
	// patience is for an emulated machine on a busy computer. No step measures time.
	patience = 5 * time.Minute
	// kernelOptions spare the emulator some work, and give systemd the same patience.
	kernelOptions = "root=/dev/vda rw console=ttyS0 mitigations=off nowatchdog cryptomgr.notests init_on_alloc=0 no_timer_check tsc=reliable " +
		"systemd.default_timeout_start_sec=300 systemd.service_watchdogs=0 " +
		"systemd.mask=getty.target systemd.mask=timers.target systemd.mask=e2scrub_reap.service systemd.show_status=error quiet"
	// prelude comes before each script.
	prelude = "export PATH=$PATH:/opt/bin CHECKPOINT_DISABLE=1 NOMAD_TOKEN=00000000-1111-2222-3333-444444444444\n"
)

// machine is a running guest, and the way to its test-shell.service. A verb that
// fails ends the test in t.
type machine struct {
	t        *testing.T
	dir      string
	requests *os.File
	pipe     *os.File
	answers  *bufio.Reader
	// silent means that an answer is missing, so that no later one can be trusted.
	silent bool
}

// boot returns once the machine takes scripts. Its second disk is a tar of what the test installs.
func boot(t *testing.T) *machine {
	m := &machine{t: t, dir: *keep}
	if m.dir == "" {
		m.dir = t.TempDir()
	}
	m.must(os.MkdirAll(m.dir, 0o755))
	_, err := os.Stat(m.dir + "/qemu.pid")
	running := err == nil
	m.requests, m.pipe = m.openPipe("shell.in"), m.openPipe("shell.out")
	m.answers = bufio.NewReader(m.pipe)
	if !running {
		m.startQEMU()
		m.awaitShell()
	}
	return m
}

func (m *machine) openPipe(name string) *os.File {
	path := filepath.Join(m.dir, name)
	if err := syscall.Mkfifo(path, 0o600); !os.IsExist(err) {
		m.must(err)
	}
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	m.must(err)
	m.t.Cleanup(func() { _ = pipe.Close() })
	return pipe
}

func (m *machine) startQEMU() {
	if out, err := exec.Command("tar", "--create", "--dereference", "--file", m.dir+"/payload.tar", "--owner=0", "--group=0", "--mode=go=rX",
		"-C", checkout, "--transform=s,^e2e/vm/host,.,;s,^.tools,opt,;s,^bin/vm,root,",
		"e2e/vm/host", ".tools/bin/nomad", ".tools/bin/consul", "bin/vm").CombinedOutput(); err != nil {
		m.t.Fatalf("packing what `make vm` has built: %v\n%s", err, out)
	}
	qemu := exec.Command("qemu-system-x86_64", "-nodefaults", "-display", "none", "-nic", "none",
		"-accel", "tcg,thread=multi", "-cpu", "Nehalem", "-smp", "2", "-m", "4G", "-pidfile", m.dir+"/qemu.pid",
		"-kernel", base+"/vmlinuz", "-initrd", base+"/initrd", "-append", kernelOptions,
		"-drive", "if=virtio,format=raw,snapshot=on,file="+base+"/disk.img",
		"-drive", "if=virtio,format=raw,readonly=on,file="+m.dir+"/payload.tar",
		"-serial", "file:"+m.dir+"/console.log", "-device", "virtio-rng",
		"-chardev", "pipe,id=shell,path="+m.dir+"/shell", "-device", "virtio-serial", "-device", "virtserialport,chardev=shell,name=shell")
	log, err := os.Create(m.dir + "/qemu.log")
	m.must(err)
	defer log.Close()
	qemu.Stderr = log
	if *keep == "" {
		qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	}
	m.must(qemu.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = qemu.Wait()    // qemu.log has the cause
		_ = m.pipe.Close() // no answer will come
	}()
	if *keep == "" {
		m.t.Cleanup(func() {
			_ = qemu.Process.Kill()
			<-ended
		})
	}
}

// hear reads from the shell, and ends the test with the console's log if that fails.
func (m *machine) hear(read func() error) {
	m.t.Helper()
	// The shell itself ends a script that takes as long as patience.
	_ = m.pipe.SetReadDeadline(time.Now().Add(2 * patience)) // on a closed pipe, the read fails too
	if err := read(); err != nil {
		m.silent = true
		logs, _ := exec.Command("tail", "-n", "60", m.dir+"/console.log", m.dir+"/qemu.log").CombinedOutput()
		m.t.Fatalf("the machine does not answer: %v\n%s", err, logs)
	}
}

func (m *machine) awaitShell() {
	m.t.Helper()
	m.hear(func() error {
		_, err := fmt.Fscanf(m.answers, "ready\n")
		return err
	})
}

// reboot has systemd shut the machine down and start it again.
func (m *machine) reboot() {
	m.t.Helper()
	m.sh("systemd-run --on-active=5 --timer-property=AccuracySec=1 systemctl reboot")
	m.awaitShell()
}

// try runs a script as root, under `bash -e -o pipefail`, and returns its stdout and stderr.
func (m *machine) try(script string) (string, error) {
	m.t.Helper()
	_, err := fmt.Fprintf(m.requests, "%d\n%s", len(prelude+script), prelude+script)
	m.must(err)
	var status, length int
	var output strings.Builder
	m.hear(func() error {
		if _, err := fmt.Fscanf(m.answers, "%d %d\n", &status, &length); err != nil {
			return err
		}
		_, err := io.CopyN(&output, m.answers, int64(length))
		return err
	})
	text := strings.TrimSpace(output.String())
	if status != 0 {
		return text, fmt.Errorf("exit status %d from %s\n%s", status, script, text)
	}
	return text, nil
}

// sh is try for a script that must succeed.
func (m *machine) sh(script string) string {
	m.t.Helper()
	m.note(script)
	output, err := m.try(script)
	m.must(err)
	return output
}

// note shows how far a slow run has come, by a clock that the guest's logs share.
func (m *machine) note(what string) {
	m.t.Helper()
	m.t.Logf("%s %.100s", time.Now().UTC().Format(time.TimeOnly), strings.Join(strings.Fields(what), " "))
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// prints returns an error unless the script succeeds and prints want.
func (m *machine) prints(script, want string) error {
	m.t.Helper()
	got, err := m.try(script)
	if err == nil && got != want {
		return fmt.Errorf("%s\nprinted %q, want %q", script, got, want)
	}
	return err
}

// expect ends the test unless the script prints want now.
func (m *machine) expect(script, want string) {
	m.t.Helper()
	m.must(m.prints(script, want))
}

// await runs the script until it prints want.
func (m *machine) await(script, want string) {
	m.t.Helper()
	m.note(fmt.Sprintf("await %q", want))
	deadline := time.Now().Add(patience)
	for err := m.prints(script, want); err != nil; err = m.prints(script, want) {
		if time.Now().After(deadline) {
			m.t.Fatalf("after %v: %v", patience, err)
		}
		time.Sleep(3 * time.Second) // each try takes time from what is awaited
	}
}

// step runs a subtest, and ends the whole test with the guest's logs if it fails:
// each step starts from what the one before has left.
func (m *machine) step(name string, run func(*machine)) {
	whole := m.t
	passed := whole.Run(name, func(t *testing.T) {
		m.t = t
		run(m)
	})
	if m.t = whole; passed {
		return
	}
	if !m.silent {
		logs, _ := m.try("test-explain") // whatever it could collect
		whole.Log(logs)
	}
	whole.FailNow()
}
