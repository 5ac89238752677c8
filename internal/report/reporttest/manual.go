package reporttest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Constants returns the values of a package's string Constants whose type matches.
// It fails the test if there are none.
func Constants(t *testing.T, dir, typ string) []string {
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

// RequireRows fails the test unless a page under docs/ has a table row that begins with each of these.
func RequireRows(t *testing.T, name string, rows []string) {
	t.Helper()
	if len(rows) == 0 {
		t.Fatalf("there is nothing to look for in docs/%s", name)
	}
	text := read(t, "../../../docs/"+name)
	for _, row := range rows {
		if !strings.Contains(text, "\n"+row) {
			t.Errorf("docs/%s has no row %s", name, row)
		}
	}
}
