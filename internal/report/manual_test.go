package report

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/decide"
)

// constants returns the values of a package's string constants whose type matches.
func constants(t *testing.T, dir, typ string) []string {
	t.Helper()
	pattern := regexp.MustCompile(`(?m)^(?:const |\t)\w+ +` + typ + ` += "(\w+)"`)
	files, _ := filepath.Glob(dir + "/*.go")
	var words []string
	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		for _, match := range pattern.FindAllStringSubmatch(read(t, file), -1) {
			words = append(words, match[1])
		}
	}
	if len(words) == 0 {
		t.Fatalf("%s has no constant of the type %s", dir, typ)
	}
	return words
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTheManualExplainsEveryWord(t *testing.T) {
	page := read(t, "../../docs/troubleshooting.md")
	var rows []string
	for _, c := range checks {
		rows = append(rows, "| `"+c.code+"` |")
	}
	for _, word := range constants(t, "../decide", "Reason") {
		rows = append(rows, "| `"+word+"` | "+string(decide.Reason(word).Progress())+" |")
	}
	for dir, typ := range map[string]string{"../decide": "KeyReason", "../vip": "Reason", ".": `(?:decide\.Reason|VIPState)`} {
		for _, word := range constants(t, dir, typ) {
			rows = append(rows, "| `"+word+"` |")
		}
	}
	for _, row := range rows {
		if !strings.Contains(page, "\n"+row) {
			t.Errorf("docs/troubleshooting.md has no row %s", row)
		}
	}
}

func TestEveryStuckReasonHasADetail(t *testing.T) {
	for _, word := range constants(t, "../decide", "Reason") {
		// Back-off rests on a watcher's memory, which status has not got.
		if r := decide.Reason(word); r.Progress() == decide.Stuck && r != decide.BackingOff && details[r] == "" {
			t.Errorf("%s has no detail", r)
		}
	}
}
