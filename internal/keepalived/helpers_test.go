package keepalived

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

const mainFile = "keepalived.conf"

// tree maps a relative name to a file's text. As in ls -F, a name that ends in
// "*" is an executable and one in "@" a symbolic link to the text.
type tree map[string]string

// write creates the files, with conf as the main one, and returns its path.
func (tr tree) write(t testing.TB, conf string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range tr {
		file := filepath.Join(dir, strings.TrimRight(name, "*@"))
		must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		switch name[len(name)-1] {
		case '@':
			must(t, os.Symlink(text, file))
		case '*':
			must(t, os.WriteFile(file, []byte(text), 0o755))
		default:
			must(t, os.WriteFile(file, []byte(text), 0o644))
		}
	}
	file := filepath.Join(dir, mainFile)
	must(t, os.WriteFile(file, []byte(conf), 0o644))
	return file
}

// inMemory returns the files, all plain, with conf as the main one.
func (tr tree) inMemory(conf string) memoryFiles {
	files := fstest.MapFS{mainFile: {Data: []byte(conf)}}
	for name, text := range tr {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return memoryFiles{files}
}

// memoryFiles keeps a read away from the host's files, whatever it includes.
type memoryFiles struct{ fs.StatFS }

func (m memoryFiles) Stat(name string) (fs.FileInfo, error) {
	return m.StatFS.Stat(path.Join(".", path.Join("/", name)))
}

// Open takes a final dot as the kernel does.
func (m memoryFiles) Open(name string) (fs.File, error) {
	if info, err := m.Stat(name); err == nil && !info.IsDir() && strings.HasSuffix(name, "/.") {
		return nil, syscall.ENOTDIR
	}
	return m.StatFS.Open(path.Join(".", path.Join("/", name)))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// vrrp is an instance around body. Its router id comes from its one-letter name.
func vrrp(name string, body ...string) string {
	return fmt.Sprintf("vrrp_instance %s {\ninterface eth0\nvirtual_router_id %d\n%s\n}\n", name, name[0], strings.Join(body, "\n"))
}

func block(head string, lines ...string) string {
	return head + " {\n" + strings.Join(lines, "\n") + "\n}\n"
}

func vips(lines ...string) string { return block("virtual_ipaddress", lines...) }

func excluded(lines ...string) string { return block("virtual_ipaddress_excluded", lines...) }

// summary is "a=ADDRESS,ADDRESS+SCRIPT:WEIGHT b=ADDRESS", with ".1" for 192.0.2.1.
func summary(instances []Instance) string {
	var all []string
	for _, in := range instances {
		var addresses []string
		for _, addr := range in.Addresses {
			addresses = append(addresses, strings.TrimPrefix(addr.String(), "192.0.2"))
		}
		text := in.Name + "=" + strings.Join(addresses, ",")
		for _, script := range in.Scripts {
			text += fmt.Sprintf("+%s:%d", script.Name, script.Weight)
		}
		all = append(all, text)
	}
	return strings.Join(all, " ")
}

// secret is the password in every test. No message may hold it.
const secret = "hunter2"

func checkMessage(t *testing.T, message string) {
	t.Helper()
	if strings.ContainsAny(message, "\r\n") || strings.Contains(message, secret) || len(message) > 1000 {
		t.Errorf("message is not one short line free of passwords: %q", message)
	}
}
