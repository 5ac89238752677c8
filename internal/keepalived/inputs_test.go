package keepalived

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestChanged(t *testing.T) {
	put := func(name, text string) func() error {
		return func() error { return os.WriteFile(name, []byte(text), 0o644) }
	}
	replace := func(name string, create func() error) func() error {
		return func() error {
			if err := create(); err != nil {
				return err
			}
			return os.Rename("new", name)
		}
	}
	for _, tc := range []struct {
		name   string
		change func() error
		want   bool
	}{
		{"nothing", func() error { return nil }, false},
		{"unrelated file", put("other", ""), false},
		{"file outside the glob", put("d/b.bak", ""), false},
		{"write of the same size", put("d/a.conf", b2), true},
		{"rename over", replace("d/a.conf", put("new", b2)), true},
		{"the same text again", replace("d/a.conf", put("new", a1)), false},
		{"file link swapped", replace("link", func() error { return os.Symlink("v2/x", "new") }), true},
		{"directory link swapped", replace("current", func() error { return os.Symlink("v2", "new") }), true},
		{"chmod", func() error { return os.Chmod("d/a.conf", 0o755) }, true},
		{"deletion", func() error { return os.Remove(mainFile) }, true},
		{"missing file appears", put("later", ""), true},
		{"missing directory appears", func() error { return os.Mkdir("later.d", 0o755) }, true},
		{"added to the glob", put("d/b.conf", ""), true},
		{"removed from the glob", func() error { return os.Remove("d/a.conf") }, true},
		{"skipped file becomes usable", func() error { return os.Chmod("d/x.conf", 0o644) }, true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			files := tree{"d/a.conf": a1, "d/x.conf*": "", "v1/x": "", "v2/x": "#", "current@": "v1", "link@": "current/x"}
			file := files.write(t, "include d/*.conf\ninclude link\ninclude later\ninclude later.d/*\n")
			t.Chdir(strings.TrimSuffix(file, mainFile))
			_, inputs, err := Read(mainFile, "n1")
			must(t, err)
			must(t, tc.change())
			if got := inputs.Changed(); got != tc.want {
				t.Errorf("got %t", got)
			}
		})
	}
}

func TestChangedAfterAnError(t *testing.T) {
	file := t.TempDir() + "/" + mainFile
	_, inputs, err := Read(file, "n1")
	if err == nil || inputs.Changed() || (Inputs{}).Changed() {
		t.Fatalf("got %v, changed %t", err, inputs.Changed())
	}
	must(t, os.WriteFile(file, []byte(a1), 0o644))
	if !inputs.Changed() {
		t.Error("missed the new file")
	}
}

// racing runs write just before a file is opened, or just after it is closed.
type racing struct {
	hostFiles
	write func()
	early bool
}

type racingFile struct {
	fs.File
	write func()
}

func (r racing) Open(path string) (fs.File, error) {
	if r.early {
		r.write()
		return r.hostFiles.Open(path)
	}
	file, err := r.hostFiles.Open(path)
	return racingFile{file, r.write}, err
}

func (f racingFile) Close() error {
	defer f.write()
	return f.File.Close()
}

func TestChangedSeesARacingWrite(t *testing.T) {
	for _, early := range []bool{true, false} {
		for text, written := range map[string]string{b2: "b=.2", a1 + b2: "a=.1 b=.2"} {
			file := tree{}.write(t, a1)
			write := sync.OnceFunc(func() { must(t, os.WriteFile(file, []byte(text), 0o644)) })
			config, inputs, _ := read(racing{write: write, early: early}, file, "n1")
			if summary(config.Instances) != written && !inputs.Changed() {
				t.Errorf("missed a write of %d bytes, early %t", len(text), early)
			}
		}
	}
}

func TestAFileThatIsReplacedAsItIsOpenedIsNotReadInPart(t *testing.T) {
	for before, after := range map[string]string{a1: a1 + b2, a1 + b2: a1} {
		file := tree{"new": after}.write(t, before)
		replace := sync.OnceFunc(func() { must(t, os.Rename(filepath.Dir(file)+"/new", file)) })
		config, inputs, err := read(racing{write: replace, early: true}, file, "n1")
		if !errors.Is(err, errResized) || !inputs.Changed() {
			t.Errorf("got %s and %v, changed %t", summary(config.Instances), err, inputs.Changed())
		}
	}
}
