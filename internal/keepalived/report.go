package keepalived

import (
	"fmt"
	"strings"
)

// report collects the messages of one Read. Its first error sticks, and every
// stage stops yielding once there is one.
type report struct {
	err      error
	suspect  error // the first warning that would explain a lack of VIPs
	warnings []string
	last     Position // of the latest warning
	omitted  int
	firstCut Position // of the first omitted warning
	work     int
	counts   map[string]int // by what is counted
}

func (r *report) fail(at Position, format string, args ...any) {
	r.failWith(fmt.Errorf("%s: %w", at, fmt.Errorf(format, args...)))
}

func (r *report) failWith(err error) {
	if r.err == nil {
		r.err = err
	}
}

// warn keeps only the first cause on a line, since the others follow from it.
func (r *report) warn(at Position, format string, args ...any) {
	if at == r.last {
		return
	}
	r.last = at
	if len(r.warnings) < maxWarnings {
		r.warnings = append(r.warnings, at.String()+": "+fmt.Sprintf(format, args...))
		return
	}
	if r.omitted == 0 {
		r.firstCut = at
	}
	r.omitted++
}

// doubt is a warning that becomes the error if no VIP is left in the end.
func (r *report) doubt(at Position, format string, args ...any) {
	if r.suspect == nil {
		r.suspect = fmt.Errorf("%s: %s", at, fmt.Sprintf(format, args...))
	}
	r.warn(at, format, args...)
}

func (r *report) allWarnings() []string {
	if r.omitted == 0 {
		return r.warnings
	}
	return append(r.warnings, fmt.Sprintf("%s: %d more warnings from here on", r.firstCut, r.omitted))
}

// within reports whether count is within limit, and fails if it is not.
func (r *report) within(at Position, count, limit int, what string) bool {
	if count > limit {
		r.fail(at, "more than the limit of %d %s", limit, what)
	}
	return r.err == nil
}

// count adds n to the total of what, and reports whether that is within limit.
func (r *report) count(at Position, n, limit int, what string) bool {
	r.counts[what] += n
	return r.within(at, r.counts[what], limit, what)
}

// spend accounts for one step on size bytes and reports whether to go on.
func (r *report) spend(at Position, size int) bool {
	if r.work += size + stepWork; r.work > maxWork {
		r.fail(at, "the text expands past the limit of %d MiB; look for a variable that refers to itself, a huge ~SEQ or too many lines", maxWork>>20)
	}
	return r.err == nil
}

// quote makes a word of the configuration fit for a message.
func quote(word string) string {
	// A wrong separator makes one word of the keyword and the password.
	if before, after, _ := strings.Cut(word, "auth_pass"); after != "" {
		word = before + "auth_pass..."
	}
	return quoteUpTo(word, maxQuoted)
}

func quoteUpTo(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return fmt.Sprintf("%q", text)
}
