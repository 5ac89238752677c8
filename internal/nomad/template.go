package nomad

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

type wireTemplate struct {
	EmbeddedTmpl, LeftDelim, RightDelim string
	Once                                bool
}

// The systems that a template can read from.
const (
	systemNomad  = "Nomad"
	systemConsul = "Consul"
)

// templateFunctions are those that ask a system's servers.
var templateFunctions = []struct{ system, names string }{
	{systemNomad, "nomadService nomadServices nomadVar nomadVarExists nomadVarList nomadVarListSafe"},
	{systemConsul, "caLeaf caRoots connect datacenters key keyExists keyOrDefault ls safeLs node nodes peerings service services tree safeTree"},
}

// systemsRead returns those that the templates keep asking. It cannot see into a template that is a file of its own.
func systemsRead(templates []wireTemplate) (systems []string) {
	var words []string
	for _, t := range slices.DeleteFunc(slices.Clone(templates), func(t wireTemplate) bool { return t.Once }) {
		for _, action := range strings.Split(t.EmbeddedTmpl, cmp.Or(t.LeftDelim, "{{"))[1:] {
			action, _, _ = strings.Cut(action, cmp.Or(t.RightDelim, "}}"))
			// Strings, comments, fields and variables come out whole, and so match no function.
			// So does a call with an empty name, which can only be in a branch that is never taken.
			words = append(words, templateWord.FindAllString(action, -1)...)
		}
	}
	for _, f := range templateFunctions {
		if slices.ContainsFunc(strings.Fields(f.names), func(name string) bool { return slices.Contains(words, name) }) {
			systems = append(systems, f.system)
		}
	}
	return systems
}

var templateWord = regexp.MustCompile("(?s)\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`|/\\*.*?\\*/|[.$]?\\w+(?: +\"\")?")
