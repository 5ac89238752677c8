// Package scripts has only the tests of the scripts beside it.
package scripts

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	goversion "github.com/hashicorp/go-version"
)

// inTree runs a shell script in a new directory that has only scripts/version.sh.
func inTree(t *testing.T, script string) (string, error) {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.Command("sh", "-ec", `mkdir "$1/scripts"; cp version.sh "$1/scripts"; cd "$1"
		commit() { git -c user.name=t -c user.email=t@example.invalid commit -q --allow-empty -m c; }
		`+script, "sh", dir)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(dir, "home")}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func TestVersionOfATree(t *testing.T) {
	const repo = "git init -q -b main; commit; "
	for name, c := range map[string]struct{ setUp, argument, want string }{
		"no .git":            {"true", "", `0\.0\.0-dev`},
		"in another repo":    {repo + "git tag v9.0.0; mkdir in; mv scripts in; cd in", "", `0\.0\.0-dev`},
		"no commit":          {"git init -q -b main", "", `0\.0\.0-dev`},
		"no tag":             {repo + "commit", "", `0\.0\.0-dev\+2\.g[0-9a-f]+`},
		"on a tag":           {repo + "git tag v1.2.0", "", `1\.2\.0`},
		"after a tag":        {repo + "git tag v1.2.0-rc.1; commit; git tag nightly", "", `1\.2\.0-rc\.1\+1\.g[0-9a-f]+`},
		"tag of other shape": {repo + "git tag v1.2.3_old", "", `0\.0\.0-dev\+1\.g[0-9a-f]+`},
		"given":              {repo + "git tag v1.2.0", "v2.0.0", `2\.0\.0`},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := inTree(t, c.setUp+"; scripts/version.sh "+c.argument)
			if err != nil || !regexp.MustCompile("^"+c.want+"$").MatchString(got) {
				t.Fatalf("got %q, %v; want %s", got, err, c.want)
			}
			if _, err := goversion.NewSemver(got); err != nil {
				t.Errorf("Nomad would refuse it: %v", err)
			}
		})
	}
}

func TestMalformedVersionIsRefused(t *testing.T) {
	for _, version := range []string{"dev", "1.2", "01.2.3", "1.2.3-", "1.2.3 4"} {
		got, err := inTree(t, "scripts/version.sh '"+version+"'")
		if err == nil || !strings.HasPrefix(got, `"`+version+`" is not a semantic version`) || strings.Contains(got, "\n") {
			t.Errorf("%q gave %q, %v", version, got, err)
		}
	}
}
