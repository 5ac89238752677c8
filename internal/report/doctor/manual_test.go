package doctor

import (
	"testing"

	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
)

func TestTheManualListsEveryCode(t *testing.T) {
	var codes []string
	for _, c := range checks {
		codes = append(codes, "`"+c.code+"`")
	}
	reporttest.RequireInManual(t, codes, "troubleshooting.md")
}
