package plugin

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

func TestOnlyThePluginOfADeadAgentIsEnded(t *testing.T) {
	if lockFile := os.Getenv("LOCK_FILE"); lockFile != "" { // this process is the predecessor
		agent, _ := strconv.Atoi(os.Getenv("AGENT"))
		fmt.Println(endPredecessor(lockFile, agent))
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	dead := exec.Command("true")
	if err := dead.Run(); err != nil {
		t.Fatal(err)
	}
	for agent, want := range map[int]string{dead.Process.Pid: "signal: killed", os.Getpid(): "exit status 0"} {
		lockFile := filepath.Join(t.TempDir(), "new", "driver.lock")
		predecessor := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		predecessor.Env = []string{"LOCK_FILE=" + lockFile, fmt.Sprint("AGENT=", agent)}
		in, _ := predecessor.StdinPipe()
		out, _ := predecessor.StdoutPipe()
		if err := predecessor.Start(); err != nil {
			t.Fatal(err)
		}
		if said, _ := bufio.NewReader(out).ReadString('\n'); said != "<nil>\n" {
			t.Errorf("the predecessor said %q", said)
		}
		if err := endPredecessor(lockFile, os.Getppid()); err != nil {
			t.Error(err)
		}
		in.Close()
		_ = predecessor.Wait()
		if got := predecessor.ProcessState.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
