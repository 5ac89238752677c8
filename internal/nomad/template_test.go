package nomad

import (
	"strings"
	"testing"
)

func TestWhichSystemsATemplateReads(t *testing.T) {
	for template, want := range map[wireTemplate]string{
		{EmbeddedTmpl: `service key {{ env "node.unique.name" }} node`}:                       "",
		{EmbeddedTmpl: `{{/* key */}}{{ $key := .node }}{{ "a \" key" }}{{ ` + "`ls` }}"}:     "",
		{EmbeddedTmpl: `{{ key "a" }}`, Once: true}:                                           "",
		{EmbeddedTmpl: `{{- if "" }}{{ range nomadService "" }}{{ end }}{{ end }}`}:           "",
		{EmbeddedTmpl: `{{- range nomadService "app" }}{{ .Address }}{{ end }}`}:              "Nomad",
		{EmbeddedTmpl: "{{ with\n(\"a\"|key) }}{{ end }}"}:                                    "Consul",
		{EmbeddedTmpl: `{{ service "a" }}{{nomadVar "b"}}`}:                                   "Nomad Consul",
		{EmbeddedTmpl: `{{ key "a" }} [[ nomadVar "b" ]]`, LeftDelim: "[[", RightDelim: "]]"}: "Nomad",
	} {
		if got := strings.Join(systemsRead([]wireTemplate{template}), " "); got != want {
			t.Errorf("%s: got %q, want %q", template.EmbeddedTmpl, got, want)
		}
	}
}
