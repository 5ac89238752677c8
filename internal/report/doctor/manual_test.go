package doctor

import (
	"testing"

	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
)

func TestTheManualExplainsEveryCode(t *testing.T) {
	var rows []string
	for _, c := range checks {
		rows = append(rows, "| `"+c.code+"` |")
	}
	reporttest.RequireInManual(t, rows, "troubleshooting.md", "gates.md")
}
