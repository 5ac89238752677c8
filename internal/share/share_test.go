package share

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// describe lists what is under a directory, with each entry's mode and contents.
func describe(t *testing.T, dir string) (entries []string) {
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		text, _ := os.ReadFile(path) // a directory or socket has none
		entries = append(entries, fmt.Sprint(path, info.Mode(), info.ModTime(), string(text)))
		return err
	}))
	return entries
}

// serve answers each report with a view that repeats the report's task.
func serve(t *testing.T, shared string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	stopListening, err := Serve(shared, func(c *Connection) {
		context.AfterFunc(ctx, func() { _ = c.conn.Close() })
		for r, ok := c.Receive(); ok; r, ok = c.Receive() {
			_ = c.Send(View{Network: r.Run.Task})
		}
	})
	must(t, err)
	stop = func() { stopListening(); cancel() }
	t.Cleanup(stop)
	return stop
}

func await(t *testing.T, c *Client, accept func(View) bool) {
	for {
		view, changed := c.Views.Get()
		if view != nil && accept(*view) {
			return
		}
		select {
		case <-changed:
		case <-time.After(time.Minute):
			t.Fatalf("the view stays %+v", view)
		}
	}
}

func connect(t *testing.T, shared string) *Client {
	c := Find(shared)
	c.Tell(func(m *Message) { m.Run = &Run{Run: hostreport.Run{Task: "hello"}} })
	go c.Run(t.Context())
	await(t, c, func(v View) bool { return v.Network == "hello" })
	return c
}

func TestWhatAJobPlantsTouchesNothingOutside(t *testing.T) {
	for _, name := range []string{"vip", "vip/nomad-vip", "vip/nomad-vip.new", "vip/socket", "vip/view.json", "vip/view.json.new"} {
		for kind, plant := range map[string]func(outside, path string) error{
			"a link to a directory": os.Symlink,
			"a link to a file":      func(outside, path string) error { return os.Symlink(outside+"/file", path) },
			"a link to nothing":     func(outside, path string) error { return os.Symlink(outside+"/new", path) },
			"a hard link":           func(outside, path string) error { return os.Link(outside+"/file", path) },
			"a pipe":                func(_, path string) error { return unix.Mkfifo(path, 0o666) },
			"garbage":               func(_, path string) error { return os.WriteFile(path, []byte("\x00garbage"), 0) },
			"a full directory": func(outside, path string) error {
				return errors.Join(os.Mkdir(path, 0o755), os.Symlink(outside, path+"/link"))
			},
		} {
			t.Run(name+" is "+kind, func(t *testing.T) {
				outside, shared := t.TempDir(), t.TempDir()
				path := filepath.Join(shared, name)
				must(t, os.WriteFile(outside+"/file", []byte("the host's"), 0o600), os.MkdirAll(filepath.Dir(path), 0o755), plant(outside, path))
				before := describe(t, outside)

				must(t, Install(shared), SaveView(shared, View{}))
				serve(t, shared)
				connect(t, shared)
				if diff := cmp.Diff(before, describe(t, outside)); diff != "" {
					t.Error(diff)
				}
				self, err := os.Stat("/proc/self/exe")
				must(t, err)
				copied, err := os.Lstat(shared + "/vip/nomad-vip")
				if must(t, err); copied.Mode() != 0o755 || copied.Size() != self.Size() || os.SameFile(self, copied) {
					t.Errorf("the binary is %v, %d bytes", copied.Mode(), copied.Size())
				}
			})
		}
	}
}

func TestASharedDirectoryThatIsALinkIsRefused(t *testing.T) {
	outside, shared := t.TempDir(), filepath.Join(t.TempDir(), "alloc")
	must(t, os.Symlink(outside, shared))
	if err := Install(shared); err == nil || len(describe(t, outside)) > 1 {
		t.Errorf("got %v, and outside is %q", err, describe(t, outside))
	}
}

func TestOnlyATasksOwnDirectoryCountsAsUnmounted(t *testing.T) {
	allocation, outside := t.TempDir(), t.TempDir()
	for _, dir := range []string{"alloc/alloc", "rebooted/alloc", "linked", "plain"} {
		must(t, os.MkdirAll(filepath.Join(allocation, dir), 0o755))
	}
	must(t, os.Symlink(outside, allocation+"/linked/alloc"), os.Mkdir(outside+"/alloc", 0o755), os.Symlink(outside, allocation+"/link"))
	if diff := cmp.Diff([]string{allocation + "/rebooted/alloc"}, Unmounted(allocation+"/alloc")); diff != "" {
		t.Error(diff)
	}
}

func TestGarbageEndsOnlyItsOwnConnection(t *testing.T) {
	shared := t.TempDir()
	serve(t, shared)
	for _, garbage := range []string{
		"\x00\xff\n", "[1]\n", strings.Repeat("x", 2*maxMessage), `{"run":{"task":"` + strings.Repeat("x", maxName+1) + "\"}}\n",
	} {
		conn, err := Find(shared).dial()
		must(t, err, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, _ = io.WriteString(conn, garbage) // it may be cut off
		if answer, err := io.ReadAll(conn); len(answer) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%.20q: got %q, %v", garbage, answer, err)
		}
	}
	connect(t, shared)
}

func TestAClientOutlastsThePlugin(t *testing.T) {
	// No socket's path may be as long as this.
	shared := filepath.Join(t.TempDir(), strings.Repeat("long", 50))
	must(t, os.Mkdir(shared, 0o755))
	if Find(shared) != nil || Find("") != nil {
		t.Fatal("a share task is found where there is none")
	}
	stop := serve(t, shared)
	c := connect(t, shared)
	stop()
	await(t, c, func(v View) bool { return v.Reading.Unknown && v.Released })
	serve(t, shared)
	await(t, c, func(v View) bool { return !v.Reading.Unknown && v.Network == "hello" })
}

func TestTheSavedViewStandsInOnlyForASilentPlugin(t *testing.T) {
	shared := t.TempDir()
	serve(t, shared)
	for _, text := range []string{"", `{"network":"1"`, `{"network":"1","declared":{"vips":[{"name":"web"}]}}`} {
		must(t, os.WriteFile(shared+"/vip/view.json", []byte(text), 0o644))
		c := Find(shared)
		c.UseSavedView()
		if view, _ := c.Views.Get(); view != nil {
			t.Errorf("%q gives %+v", text, view)
		}
	}

	must(t, SaveView(shared, View{Network: "saved"}))
	silent, heard := Find(shared), connect(t, shared)
	silent.UseSavedView()
	await(t, silent, func(v View) bool { return v.Network == "saved" && v.Reading.Unknown && v.Released })
	heard.UseSavedView()
	await(t, heard, func(v View) bool { return v.Network == "hello" && !v.Reading.Unknown })
}

// A run that has been started outlasts any upgrade of the plugin.
func TestTheFirstFormatIsStillSpoken(t *testing.T) {
	const (
		report = `{"run":{"vip":"web","task":"t","phase":"ready"}}`
		view   = `{"network":"1","declared":{"vips":[{"name":"web","addresses":["::1"],"interface":"eth0","require_keepalived":true}],"origin":"o","loaded_by":"2"},` +
			`"reading":{"states":[{"name":"web","addresses":["::1"],"reason":"held","since":"2026-01-01T00:00:00Z"}],"unknown":true},"refusal":"no","released":true}`
	)
	for text, got := range map[string]string{report: roundTrip[Message](report), view: roundTrip[View](view)} {
		if got != text {
			t.Errorf("got %s, want %s", got, text)
		}
	}
}

func roundTrip[T Message | View](text string) string {
	var message T
	if err := json.Unmarshal([]byte(text), &message); err != nil {
		return err.Error()
	}
	again, _ := json.Marshal(message)
	return string(again)
}
