package model

import (
	"os"
	"strings"
)

// Expand replaces the variables that the node defines, and leaves the others in the text.
func (n Node) Expand(text string) string {
	if n.ID == "" || !strings.Contains(text, "${") {
		return text
	}
	values := map[string]string{
		"node.unique.id": n.ID, "node.unique.name": n.Name, "node.datacenter": n.Datacenter, "NOMAD_DC": n.Datacenter,
		"node.class": n.Class, "node.pool": n.Pool,
	}
	for scope, table := range map[string]map[string]string{"attr.": n.Attributes, "meta.": n.Meta} {
		for key, value := range table {
			values[scope+key] = value
		}
	}
	return Interpolate(text, values)
}

// Interpolate replaces each ${NAME} that has a value, and leaves the others in the text.
func Interpolate(text string, values map[string]string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return os.Expand(text, func(name string) string {
		if value, known := values[name]; known {
			return value
		}
		return "${" + name + "}"
	})
}
