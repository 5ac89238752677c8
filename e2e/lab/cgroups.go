package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Nomad makes cgroups at the root of each hierarchy, and no namespace removes
// them. So the run gets a cgroup of its own in each, which it sees as the root.

// cgroupsVariable has one "MOUNTPOINT DIRECTORY" line for each hierarchy.
const cgroupsVariable = "NOMAD_VIP_LAB_CGROUPS"

// janitor waits for its input to close, which it does even if the run is killed,
// and removes the cgroups once their processes have gone.
const janitor = `cat; for dir; do for try in $(seq 100); do
	find "$dir" -depth -type d -delete 2>/dev/null && break; sleep 0.1
done; done`

// makeCgroups returns the value of cgroupsVariable, and a function that removes them.
func makeCgroups(urgent bool) (string, func(), error) {
	mounts, err := os.ReadFile("/proc/self/mounts")
	memberships, err2 := os.ReadFile("/proc/self/cgroup")
	if err := errors.Join(err, err2); err != nil {
		return "", nil, err
	}
	var lines, dirs []string
	for line := range strings.Lines(string(mounts)) {
		f := strings.Fields(line)
		if point, kind, options := f[1], f[2], f[3]; strings.HasPrefix(kind, "cgroup") && strings.HasPrefix(point, "/sys/fs/cgroup") {
			dir := filepath.Join(point, ownCgroup(string(memberships), options), fmt.Sprintf("nomad-vip-lab.%d", os.Getpid()))
			lines, dirs = append(lines, point+" "+dir), append(dirs, dir)
		}
	}

	cmd := exec.Command("sh", append([]string{"-c", janitor, "janitor"}, dirs...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	for _, dir := range dirs {
		err = errors.Join(err, os.Mkdir(dir, 0o755))
		// A version 1 cpuset admits no process until it has CPUs and memory nodes.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, missing := os.ReadFile(filepath.Join(dir, "..", file)); missing == nil {
				err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), value, 0))
			}
		}
	}
	if urgent {
		for _, dir := range dirs {
			for file, value := range map[string]string{"cpu.shares": "4096", "cpu.weight": "400"} {
				if _, missing := os.Stat(filepath.Join(dir, file)); missing == nil {
					err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), []byte(value), 0))
				}
			}
		}
	}
	return strings.Join(lines, "\n"), func() { _, _ = input.Close(), cmd.Wait() }, err
}

// ownCgroup returns this process's cgroup in the version 1 hierarchy with these
// mount options. In version 2 it returns the root, as only a cgroup without
// processes can hand controllers down.
func ownCgroup(memberships, options string) string {
	for line := range strings.Lines(memberships) {
		f := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if controller, _, _ := strings.Cut(f[1], ","); slices.Contains(strings.Split(options, ","), controller) {
			return f[2]
		}
	}
	return "/"
}

func enterCgroups() error {
	join := func(dir string) error { return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte("0"), 0) }
	var err error
	var points []string
	for line := range strings.Lines(os.Getenv(cgroupsVariable)) {
		point, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		err = errors.Join(err, join(dir), unix.Mount(dir, point, "", unix.MS_BIND, ""))
		points = append(points, point)
	}
	err = errors.Join(err, unix.Unshare(unix.CLONE_NEWCGROUP))
	for _, point := range points {
		// In version 2 the root must be empty for Nomad to enable controllers below it. In version 1
		// each thread that stayed there would get as much of the CPU as all of Nomad's tasks together.
		has := func(file string) bool { _, err := os.Stat(filepath.Join(point, file)); return err == nil }
		if has("cgroup.controllers") || has("cpu.shares") {
			err = errors.Join(err, os.Mkdir(filepath.Join(point, "init"), 0o755), join(filepath.Join(point, "init")))
		}
	}
	return err
}
