package lease

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"
)

// format goes up only when an earlier release would misread a Record or a Note.
const format = 1

// Stage is what the lease's holder is doing, or how it ended.
type Stage string

// In the first four stages nobody else may take the lease before it has expired.
const (
	// Starting has the lease, and is not active yet.
	Starting Stage = "starting"
	Serving  Stage = "serving"
	// Pausing has served, but is handing over or fails its check.
	Pausing Stage = "pausing"
	// Unknown replaces a record that was missing or damaged. Some copy may still hold the lease.
	Unknown Stage = "unknown"

	// PassedOn ended in good order. The copies that were in step at that moment stay so.
	PassedOn Stage = "passed_on"
	// Kept stopped with writes that the other copies may lack, so none of them is in step.
	Kept Stage = "kept"
	// Failed crashed, or never served. The copies that were in step lately stay so.
	Failed Stage = "failed"
)

func (s Stage) free() bool { return s == PassedOn || s == Kept || s == Failed }

// Record is the lease as Nomad keeps it.
type Record struct {
	Stage Stage `json:"stage"`
	// Holder is the process that took the lease last, and Term counts those takes.
	Holder string `json:"holder"`
	Term   uint64 `json:"term"`
	// Sent is when Holder sent this, in nanoseconds of its own clock. It means nothing to others.
	Sent     int64         `json:"sent"`
	Duration time.Duration `json:"duration"`

	// History names the data that the primaries have passed on. It is empty until one has served.
	History string `json:"history"`
	// Primary is the Copy in Holder's Note.
	Primary string `json:"primary"`
	// Count goes up at each renewal by a primary that serves. A copy is in step if it has noted Floor or more.
	Count uint64 `json:"count"`
	Floor uint64 `json:"floor"`
	// Forced is the allocation that `move -force` lets take the lease though it is not in step.
	Forced string `json:"forced"`
}

// Note is what a copy keeps beside its data.
type Note struct {
	// Copy is random, and names the data through restarts and new allocations.
	Copy string `json:"copy"`
	// History and Count are the Record's, from when the copy was last in step.
	History string `json:"history"`
	Count   uint64 `json:"count"`
}

// These say why a text cannot be decoded.
var (
	ErrDamaged     = errors.New("it is damaged")
	ErrLaterFormat = errors.New("a later release of nomad-vip wrote it")
)

// Encode returns one line: the format, a checksum and JSON.
func Encode[T Record | Note](value T) string {
	data, _ := json.Marshal(value) // none of its fields can fail
	return fmt.Sprintf("%d %08x %s", format, crc32.ChecksumIEEE(data), data)
}

// Decode reads what Encode wrote.
func Decode[T Record | Note](text string) (value T, err error) {
	var written int
	var sum uint32
	_, err = fmt.Sscanf(text, "%d %x", &written, &sum)
	data := []byte(strings.TrimSpace(text[max(strings.Index(text, "{"), 0):]))
	switch {
	case err != nil || sum != crc32.ChecksumIEEE(data) || written < format:
		return value, ErrDamaged
	case written > format:
		return value, ErrLaterFormat
	case json.Unmarshal(data, &value) != nil:
		return *new(T), ErrDamaged
	}
	return value, nil
}

// Stored is one version of the Nomad variable. Index is 0 if there is none.
type Stored struct {
	Index uint64
	Text  string
}

const (
	pathPrefix = "nomad-vip/leases/"
	// longestPath is Nomad's limit.
	longestPath = 128
)

// Path returns the variable's path in the job's namespace. Groups whose task has one name share a lease.
func Path(job, vip, task string) (string, error) {
	path := pathPrefix + escape(job) + "/" + escape(vip) + "/" + escape(task)
	if len(path) > longestPath {
		return "", fmt.Errorf("the lease's path %.200q is longer than the %d bytes that Nomad allows: shorten the job's or the task's name", path, longestPath)
	}
	return path, nil
}

// escape writes each byte that Nomad refuses in a path as ~ and two hex digits.
func escape(name string) (escaped string) {
	for _, b := range []byte(name) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '-' || b == '_' {
			escaped += string(b)
		} else {
			escaped += fmt.Sprintf("~%02x", b)
		}
	}
	return escaped
}
