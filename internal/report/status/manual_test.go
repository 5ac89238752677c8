package status

import (
	"testing"

	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
	"github.com/nomadvip/nomad-vip/internal/verdict"
)

func TestTheManualExplainsEveryWord(t *testing.T) {
	var rows []string
	for _, word := range reporttest.Constants(t, "../../verdict", "Reason") {
		rows = append(rows, "| `"+word+"` | "+string(verdict.Reason(word).Progress())+" |")
	}
	for _, words := range [][]string{
		reporttest.Constants(t, "../../holderkey", "KeyReason"), reporttest.Constants(t, "../../vip", "Reason"),
		reporttest.Constants(t, ".", `verdict\.Reason`), reporttest.Constants(t, ".", "VIPState"),
	} {
		for _, word := range words {
			rows = append(rows, "| `"+word+"` |")
		}
	}
	reporttest.RequireInManual(t, rows, "troubleshooting.md", "gates.md")
}

func TestTheManualListsEveryProblemCode(t *testing.T) {
	var codes []string
	for _, code := range reporttest.Constants(t, ".", "ProblemCode") {
		codes = append(codes, "`"+code+"`")
	}
	reporttest.RequireInManual(t, codes, "status.md")
}

func TestEveryStuckReasonHasADetail(t *testing.T) {
	for _, word := range reporttest.Constants(t, "../../verdict", "Reason") {
		// Back-off rests on a watcher's memory, which status has not got.
		if r := verdict.Reason(word); r.Progress() == verdict.Stuck && r != verdict.BackingOff && details[r] == "" {
			t.Errorf("%s has no detail", r)
		}
	}
}
