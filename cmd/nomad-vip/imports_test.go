package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const (
	ownModule     = "github.com/nomadvip/nomad-vip/"
	nomadModule   = "github.com/hashicorp/nomad"
	nomadLibrary  = nomadModule + "/api"
	consulLibrary = "github.com/hashicorp/consul"
)

// sourceFile is a Go file of the module, whatever its build tags.
type sourceFile struct {
	name, dir string
	// imports has the module's own packages by their directories.
	imports []string
	syntax  *ast.File
}

// shipped is false for tests and the lab.
func (f sourceFile) shipped() bool {
	return !strings.HasSuffix(f.name, "_test.go") && !under(f.dir, "e2e", "internal/vip/viptest")
}

// under reports whether a package is one of the roots or below one.
func under(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(pkg+"/", root+"/") })
}

func moduleFiles(t *testing.T) []sourceFile {
	t.Helper()
	module := os.DirFS("../..")
	var files []sourceFile
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata" || name == "bin"):
			return fs.SkipDir
		case path.Ext(name) != ".go":
			return nil
		}
		f := sourceFile{name: name, dir: path.Dir(name)}
		if f.syntax, err = parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.SkipObjectResolution); err != nil {
			return err
		}
		for _, spec := range f.syntax.Imports {
			f.imports = append(f.imports, strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), ownModule))
		}
		files = append(files, f)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// shippedUnder returns the product's files below a directory. A rule for one
// that has been renamed must not pass for want of files.
func shippedUnder(t *testing.T, files []sourceFile, dir string) []sourceFile {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(files), func(f sourceFile) bool { return !f.shipped() || !under(f.dir, dir) })
	if len(found) == 0 {
		t.Fatalf("there is no Go file under %s", dir)
	}
	return found
}

func TestImportsOfEveryFile(t *testing.T) {
	for _, f := range moduleFiles(t) {
		for _, name := range []string{f.syntax.Name.Name, path.Base(f.dir)} {
			if slices.Contains([]string{"util", "utils", "common", "types"}, name) {
				t.Errorf("%s: a package is named for its job, not %q", f.name, name)
			}
		}
		for _, pkg := range f.imports {
			if under(pkg, nomadModule) && !under(pkg, nomadLibrary) {
				t.Errorf("%s imports %s, which is not under an open-source licence", f.name, pkg)
			}
		}
	}
	required, err := os.ReadFile("../../go.mod")
	if err != nil || slices.Contains(strings.Fields(string(required)), nomadModule) {
		t.Errorf("go.mod must not require %s (read error: %v)", nomadModule, err)
	}
}

func TestImportsHaveOneOwner(t *testing.T) {
	owners := map[string][]string{
		"github.com/vishvananda":         {"internal/vip/kernel"},
		nomadLibrary:                     {"internal/nomad"},
		consulLibrary:                    {"internal/holderkey"},
		"github.com/prometheus":          {"watcher"},
		"github.com/hashicorp/go-plugin": {"plugin"},
		"google.golang.org":              {"plugin"},
		"github.com/zclconf/go-cty":      {"plugin"},
		"github.com/go-json-experiment":  {"internal/nomad"},
		"internal/run":                   {"cmd", "internal/run", "internal/nomad"},
		"plugin":                         {"cmd", "plugin"},
		"watcher":                        {"cmd", "watcher"},
		"internal/inspect":               {"cmd", "internal/inspect"},
		// These are for tests alone.
		"e2e": nil, "internal/vip/viptest": nil,
		"testing": nil, "pgregory.net/rapid": nil, "github.com/google/go-cmp": nil,
	}
	for _, f := range moduleFiles(t) {
		for _, pkg := range f.imports {
			for owned, allowed := range owners {
				if f.shipped() && under(pkg, owned) && !under(f.dir, allowed...) {
					t.Errorf("%s imports %s, which in the product is only for %q", f.name, pkg, allowed)
				}
			}
		}
	}
}

// These rules hold through any chain of the module's own packages.
func TestImportsKeepThePartsApart(t *testing.T) {
	files := moduleFiles(t)
	for _, rule := range []struct {
		dir, why string
		never    []string
	}{
		{"plugin", "it must work with Nomad's and Consul's servers gone", []string{nomadLibrary, consulLibrary, "net/http", "internal/follow"}},
		{"internal/vip", "it knows only this host", []string{nomadLibrary, consulLibrary, "net/http", "internal/follow"}},
		{"internal/run", "it must work with every agent gone", []string{nomadLibrary, consulLibrary, "net/http", "internal/follow"}},
		{"internal/share", "it is only the socket", []string{"internal/run", "internal/steering", "internal/hostreport/collect", "internal/hostreport/relay"}},
		{"internal/inspect", "it adds up reports, and decides nothing again", []string{"internal/follow", "internal/steering/control"}},
		{"internal/keepalived", "it only reads a file", []string{"internal/vip", "net/http", "os/exec"}},
		{"internal/nomad", "following must not depend on Consul", []string{consulLibrary}},
		{"internal/follow", "following must not depend on Consul", []string{consulLibrary}},
		{"internal/holderkey", "publishing must not depend on Nomad", []string{nomadLibrary, "internal/nomad", "internal/follow"}},
	} {
		seen := map[string]bool{}
		for queue := shippedUnder(t, files, rule.dir); len(queue) > 0; queue = queue[1:] {
			for _, pkg := range queue[0].imports {
				if under(pkg, rule.never...) {
					t.Errorf("%s reaches %s through %s, but %s", rule.dir, pkg, queue[0].name, rule.why)
				}
				for _, f := range files {
					if f.dir == pkg && f.shipped() && !seen[f.name] {
						seen[f.name], queue = true, append(queue, f)
					}
				}
			}
		}
	}
}

func TestImportsLeaveDecisionsPure(t *testing.T) {
	pure := []string{"cmp", "maps", "net/netip", "regexp", "slices", "strconv", "strings", "github.com/hashicorp/go-version",
		"internal/vip", "internal/vip/attribute", "internal/nomad/model", "internal/placement", "internal/verdict",
		"internal/follow/decision", "internal/follow/gate", "internal/backoff", "internal/hostreport", "encoding/json", "errors", "hash/crc32"}
	// Of the packages that can do I/O or read the clock, only these names may be used.
	partly := map[string][]string{
		"time": {"Time", "Unix", "Duration", "Millisecond", "Second", "Minute", "Hour"},
		"fmt":  {"Sprintf", "Sscanf", "Errorf"},
		"os":   {"Expand"},
		"share": {"Advice", "Peer", "Watcher", "Version", "ThisHost", "Phase", "Starting", "Ready", "Active", "Proven", "Failing", "Stopping",
			"Role", "Release", "ReleaseNeeded", "ReleaseFailed", "ReleaseLimit"},
	}
	files := moduleFiles(t)
	decisions := []sourceFile{files[slices.IndexFunc(files, func(f sourceFile) bool { return f.name == "internal/holderkey/decide.go" })]}
	for _, dir := range []string{"internal/backoff", "internal/follow", "internal/follow/decision", "internal/follow/gate", "internal/steering", "internal/lease", "internal/placement", "internal/verdict", "internal/nomad/model"} {
		decisions = append(decisions, slices.DeleteFunc(shippedUnder(t, files, dir), func(f sourceFile) bool { return f.dir != dir })...)
	}
	for _, f := range decisions {
		for _, pkg := range f.imports {
			if !slices.Contains(pure, pkg) && partly[path.Base(pkg)] == nil {
				t.Errorf("%s imports %s, which is not known to be free of I/O", f.name, pkg)
			}
		}
		for node := range ast.Preorder(f.syntax) {
			switch node := node.(type) {
			case *ast.GoStmt:
				t.Errorf("%s starts a goroutine", f.name)
			case *ast.SelectorExpr:
				if pkg, ok := node.X.(*ast.Ident); ok && partly[pkg.Name] != nil && !slices.Contains(partly[pkg.Name], node.Sel.Name) {
					t.Errorf("%s uses %s.%s, which is not known to be free of I/O and the clock", f.name, pkg.Name, node.Sel.Name)
				}
			}
		}
	}
}
