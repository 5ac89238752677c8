package keepalived

import "slices"

// TrackFile is a track_file as one instance tracks it.
type TrackFile struct {
	// Path is as written, and so may be relative to keepalived's directory.
	Name, Path string
	// Weight is the one in effect for that instance. keepalived adds the
	// file's value times Weight to the priority.
	Weight int
	// Reverse negates Weight or, at weight 0, makes 0 the failing value.
	Reverse bool
	// Inherited means that the sync group's list names the file, so that its
	// value counts for every member.
	Inherited bool
	// At is the line of the top-level block.
	At Position
}

// Faults reports whether value in the file puts the instance in FAULT. To
// keepalived, a file that is missing or empty holds 0.
func (f TrackFile) Faults(value int) bool {
	if f.Weight == 0 {
		return (value != 0) != f.Reverse
	}
	change := min(max(value, -faultWeight), faultWeight) * f.Weight
	if f.Reverse {
		change = -change
	}
	return change <= -faultWeight
}

func (p *parser) parseTrackFile(head statement) {
	file := TrackFile{Name: p.argument(head), Weight: defaultFileWeight, At: head.at}
	p.block(head, func(st statement) {
		switch {
		case len(st.words) < 2:
		case st.is("file") && file.Path == "":
			file.Path = st.words[1]
		case st.is("weight") && file.Weight == defaultFileWeight:
			if weight := leadingInt(st.words[1]); max(weight, -weight) <= faultWeight {
				file.Weight = weight
			}
			file.Reverse = file.Reverse || len(st.words) > 2 && st.words[2] == "reverse"
		}
	})

	if file.Path == "" {
		p.warn(head.at, "skipped track_file %s: it has no file", quote(file.Name))
	} else if _, defined := p.files[file.Name]; !defined {
		p.files[file.Name] = file
		p.within(head.at, len(p.files), maxDefinitions, "track files")
	}
}

// trackFile adds "NAME [weight N [reverse|noreverse]]" to tracked.
func (p *parser) trackFile(tracked []TrackFile, entry statement) []TrackFile {
	name := entry.words[0]
	file, defined := p.files[name]
	weighed, valid := weighting{file.Weight, file.Reverse}.override(entry.words[1:], faultWeight)
	switch {
	case !defined:
		p.warn(entry.at, "skipped track_file %s: no block of that name comes before it", quote(name))
	case indexOfFile(tracked, name) >= 0:
		p.warn(entry.at, "skipped track_file %s: it is already tracked", quote(name))
	case !valid:
		p.warn(entry.at, "skipped track_file %s: only a weight may follow the name", quote(name))
	default:
		file.Weight, file.Reverse = weighed.weight, weighed.reverse
		p.within(entry.at, len(tracked)+1, maxTracked, "tracked files")
		return append(tracked, file)
	}
	return tracked
}

func indexOfFile(files []TrackFile, name string) int {
	return slices.IndexFunc(files, func(f TrackFile) bool { return f.Name == name })
}

// effectiveFiles applies the rules of effectiveScripts to files. They differ
// in that a file with the default weight is kept, with weight 0.
func (p *parser) effectiveFiles(in *instance) (files, dropped []TrackFile) {
	for _, file := range in.files {
		switch {
		case !in.ignoresWeights() || file.Weight == 0:
		case file.Weight == defaultFileWeight:
			file.Weight = 0
		default:
			p.warn(in.At, "skipped track_file %s: it has a weight, and the instance is in a sync group or has priority 255", quote(file.Name))
			dropped = append(dropped, file)
			continue
		}
		files = append(files, file)
	}
	if in.group == nil {
		return files, dropped
	}
	for _, file := range in.group.files {
		if file.Inherited = true; in.group.hasOwner {
			file.Weight = 0
		}
		switch i := indexOfFile(files, file.Name); {
		case i < 0:
			files = append(files, file)
		case files[i].Weight != 0:
			files[i] = file
		default:
			files[i].Inherited = true
		}
	}
	return files, dropped
}
