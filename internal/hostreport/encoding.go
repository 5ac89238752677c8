package hostreport

import (
	"encoding/json"
	"errors"
	"fmt"
)

const (
	// Attribute is the node attribute that has the report.
	Attribute = "unique.vip.report"
	// MaxSize is the most bytes that a report may have.
	MaxSize = 1 << 20
	// format goes up only when an earlier release would misread a report. Fields and
	// words may be added without that.
	format = 1
)

// These say why a node has no report.
var (
	ErrMissing = errors.New("its plugin publishes no report")
	ErrSilent  = errors.New("its plugin has stopped answering its watcher")
)

// Encode returns the report as both carriers hold it.
func (r Report) Encode() string {
	r.Format = format
	data, _ := json.Marshal(r) // none of its fields can fail
	if len(data) > MaxSize {
		return Report{Boot: r.Boot, Serial: r.Serial, Size: len(data)}.Encode()
	}
	return string(data)
}

// Decode reads one copy of a report.
func Decode(text string) (*Report, error) {
	if len(text) > MaxSize {
		return nil, tooLarge(len(text))
	}
	var r Report
	switch err := json.Unmarshal([]byte(text), &r); {
	case r.Format > format:
		return nil, fmt.Errorf("its report has format %d, and this release of nomad-vip reads format %d", r.Format, format)
	case err != nil || r.Format != format:
		return nil, errors.New("its report is garbled")
	}
	return &r, nil
}

// Silenced returns what replaces a plugin's last report once that plugin has fallen silent.
func Silenced(text string) string {
	r, err := Decode(text)
	if err != nil {
		return text
	}
	return Report{Boot: r.Boot, Serial: r.Serial, Silent: true}.Encode()
}

func tooLarge(size int) error {
	return fmt.Errorf("its report has %d bytes, and the limit is %d", size, MaxSize)
}

// Newer returns the newer of a node's two copies. variable is empty if there is none.
// An error means that the host is unknown: a copy that cannot be read may be the newer one.
func Newer(attribute, variable string) (*Report, error) {
	if attribute == "" {
		return nil, ErrMissing // a variable outlasts the plugin that made it
	}
	r, err := Decode(attribute)
	if err != nil {
		return nil, err
	}
	if variable != "" {
		other, err := Decode(variable)
		if err != nil {
			return nil, fmt.Errorf("in its Nomad variable, %w", err)
		}
		// An agent registers with its first attributes, so after a reboot those are never behind.
		if other.Boot == r.Boot && other.Serial >= r.Serial {
			r = other
		}
	}
	if r.Silent {
		return nil, ErrSilent
	} else if r.Size > 0 {
		return nil, tooLarge(r.Size)
	}
	return r, nil
}
