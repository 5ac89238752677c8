package share

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// directory is the open directory "vip" of an allocation.
//
// The plugin is root, and the job can change what is in and around this directory
// at any moment. So each name is used relative to an open directory, no link is
// followed, and no file that exists is ever opened for writing.
type directory struct{ *os.File }

func (d directory) fd() int { return int(d.Fd()) }

// path is short, as a socket's must be, and cannot be redirected.
func (d directory) path(name string) string { return fmt.Sprintf("/proc/self/fd/%d/%s", d.fd(), name) }

func openDirectory(parent int, name string) (directory, error) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return directory{}, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return directory{os.NewFile(uintptr(fd), name)}, nil
}

// makeDirectory opens the directory in an allocation's shared directory, and makes it if need be.
func makeDirectory(shared string) (directory, error) {
	parent, err := openDirectory(unix.AT_FDCWD, shared)
	if err != nil {
		return directory{}, err
	}
	defer parent.Close()
	if d, err := openDirectory(parent.fd(), dirName); err == nil {
		return d, nil
	}
	if err := errors.Join(parent.clear(dirName), unix.Mkdirat(parent.fd(), dirName, 0o755)); err != nil {
		return directory{}, fmt.Errorf("making %s: %w", dirName, err)
	}
	d, err := openDirectory(parent.fd(), dirName)
	if err == nil {
		err = d.Chmod(0o755) // whatever the agent's umask
	}
	return d, err
}

// clear frees a name. A directory of that name is moved aside with all that is in it.
func (d directory) clear(name string) error {
	switch err := unix.Unlinkat(d.fd(), name, 0); {
	case errors.Is(err, unix.EISDIR):
		return unix.Renameat(d.fd(), name, d.fd(), name+"."+rand.Text())
	case errors.Is(err, unix.ENOENT):
		return nil
	default:
		return err
	}
}

// put replaces a file in an allocation's directory by a rename, so a process that
// reads or runs the old one is not disturbed.
func put(shared, name string, mode os.FileMode, content io.Reader) error {
	d, err := makeDirectory(shared)
	if err != nil {
		return err
	}
	defer d.Close()
	draft := name + ".new"
	if err := d.clear(draft); err != nil {
		return err
	}
	out, err := os.OpenFile(d.path(draft), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	if err = errors.Join(err, out.Chmod(mode), out.Close()); err != nil {
		return err
	}
	if err = unix.Renameat(d.fd(), draft, d.fd(), name); errors.Is(err, unix.EISDIR) {
		err = errors.Join(d.clear(name), unix.Renameat(d.fd(), draft, d.fd(), name))
	}
	return err
}

// listen makes a socket that a task can use whichever user it runs as.
func (d directory) listen() (net.Listener, error) {
	if err := d.clear(socketName); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: d.path(socketName)})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // its presence tells a task that there is a share task
	if err := d.openSocketToAll(); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

// openSocketToAll changes the mode through a handle, once it has seen that the
// job has not put a link to something else in the socket's place.
func (d directory) openSocketToAll() error {
	fd, err := unix.Openat(d.fd(), socketName, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFSOCK || stat.Nlink != 1 {
		return errors.New("something has replaced the socket")
	}
	return os.Chmod(fmt.Sprint("/proc/self/fd/", fd), 0o666)
}

// Unmounted returns the directories that an allocation's tasks take for the shared
// one, though they are not. Nomad mounts that into each chroot only once, so after
// a reboot such a task has a directory of its own in its place.
func Unmounted(shared string) []string {
	allocation, name := filepath.Split(shared)
	mounted, err := os.Lstat(shared)
	tasks, _ := os.ReadDir(allocation) // if it cannot be read, there is none to serve
	var dirs []string
	for _, task := range tasks {
		dir := filepath.Join(allocation, task.Name(), name)
		if found, missing := os.Lstat(dir); err == nil && missing == nil && task.IsDir() && task.Name() != name && found.IsDir() && !os.SameFile(found, mounted) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
