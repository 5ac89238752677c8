package inspect

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

func TestTheManualExplainsEveryWord(t *testing.T) {
	manual := read(t, "../../docs/troubleshooting.md") + read(t, "../../docs/following.md") + read(t, "../../docs/gates.md")
	requireRow := func(word, next string) {
		if !regexp.MustCompile("(?m)^\\| [^|]*`" + word + "`[^|]* \\| " + next).MatchString(manual) {
			t.Errorf("no row starts with %s, and then %q", word, next)
		}
	}
	for _, word := range constants(t, "../verdict", "Reason") {
		requireRow(word, string(verdict.Reason(word).Progress()))
	}
	for _, word := range slices.Concat(constants(t, "../vip", "Reason"), constants(t, ".", "VIPState")) {
		requireRow(word, "")
	}
	for _, word := range constants(t, "../holderkey", "KeyReason") {
		if holderkey.KeyReason(word).Changes() { // the others are never shown
			requireInManual(t, []string{"`" + word + "`"}, "troubleshooting.md")
		}
	}
}

func TestTheManualListsEveryCode(t *testing.T) {
	codes := map[view][]string{inStatus: {"`no_ready_candidate`", "`successor_not_ready`", "`holder_silent`", "`config_unreadable`"}}
	for _, c := range checks {
		for _, in := range []view{inStatus, inDoctor} {
			if c.in&in != 0 && c.code != "" {
				codes[in] = append(codes[in], "`"+c.code+"`")
			}
		}
	}
	requireInManual(t, codes[inStatus], "status.md")
	requireInManual(t, codes[inDoctor], "troubleshooting.md")
}

func TestEveryStuckReasonHasADetail(t *testing.T) {
	for _, word := range constants(t, "../verdict", "Reason") {
		// The detail of no_copy names the node.
		if r := verdict.Reason(word); r.Progress() == verdict.Stuck && r != verdict.NoCopy && details[r] == "" {
			t.Errorf("%s has no detail", r)
		}
	}
}

// constants returns the values of a package's string Constants whose type matches.
// It fails the test if there are none.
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

// requireInManual fails the test unless each of these texts is in one of the pages under docs/.
func requireInManual(t *testing.T, texts []string, pages ...string) {
	t.Helper()
	if len(texts) == 0 {
		t.Fatalf("there is nothing to look for in %s", pages)
	}
	var manual string
	for _, page := range pages {
		manual += read(t, "../../docs/"+page)
	}
	for _, text := range texts {
		if !strings.Contains(manual, text) {
			t.Errorf("%s is not in %s", text, pages)
		}
	}
}
