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

// RequireInManual fails the test unless each of these texts is in one of the pages under docs/.
func RequireInManual(t *testing.T, texts []string, pages ...string) {
	t.Helper()
	if len(texts) == 0 {
		t.Fatalf("there is nothing to look for in %s", pages)
	}
	var manual string
	for _, page := range pages {
		manual += read(t, "../../../docs/"+page)
	}
	for _, text := range texts {
		if !strings.Contains(manual, text) {
			t.Errorf("%s is not in %s", text, pages)
		}
	}
}
