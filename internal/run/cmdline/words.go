package cmdline

import (
	"errors"
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// splitWords splits a command line as a POSIX shell would, and removes its
// quotes. Nothing is expanded: $HOME, ~ and * stay as they are. What only a
// shell could carry out, such as a pipe, is an error.
func splitWords(line string) ([]string, error) {
	var words []string
	for word, err := range syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).WordsSeq(strings.NewReader(line)) {
		if err != nil {
			return nil, fmt.Errorf("%w (close each quote, and use sh -c for pipes and the like)", err)
		}
		words = append(words, unquote(line, word.Parts, false))
	}
	if len(words) == 0 || words[0] == "" {
		return nil, errors.New("it names no program")
	}
	return words, nil
}

// unquote joins the parts of a word, or of a double-quoted string within one.
func unquote(line string, parts []syntax.WordPart, quoted bool) string {
	var word strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.SglQuoted:
			word.WriteString(part.Value)
		case *syntax.DblQuoted:
			word.WriteString(unquote(line, part.Parts, true))
		case *syntax.Lit:
			for text, i := part.Value, 0; i < len(text); i++ {
				// Within double quotes a backslash escapes only these four.
				if text[i] == '\\' && i+1 < len(text) && (!quoted || strings.IndexByte("$`\"\\", text[i+1]) >= 0) {
					i++
				}
				word.WriteByte(text[i])
			}
		default: // an expansion
			word.WriteString(line[part.Pos().Offset():part.End().Offset()])
		}
	}
	return word.String()
}
