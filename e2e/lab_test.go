//go:build e2e

package e2e

import (
	"context"
	"errors"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

func TestTheLabLeavesNoZombieThatKeepsAHostFromHalting(t *testing.T) {
	l := start(t, lab.Config{NoKeepalived: true, NoConsul: true, NoNomad: true, NoWatcher: true})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cmd := l.N1.Command(ctx, "sleep", "3600")
	l.Must(cmd.Start())
	l.N1.PID(`^sleep 3600$`)
	cancel() // This kills nsenter, and makes an orphan of the command.
	_ = cmd.Wait()

	halted := make(chan struct{})
	go func() {
		defer close(halted)
		l.N1.PowerOff()
	}()
	l.Await("the host to halt", func() error {
		select {
		case <-halted:
			return nil
		default:
			return errors.New("its first process has not ended")
		}
	})
}

func TestTheLabTellsAProgramFromItsForks(t *testing.T) {
	l := start(t, lab.Config{NoKeepalived: true, NoConsul: true, NoNomad: true, NoWatcher: true})
	const shell lab.Program = `^sh -c .* forking$`
	cmd := l.N1.Command(t.Context(), "sh", "-c", "(sleep 3600; true) & wait", "forking")
	l.Must(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context ends it
	l.Await("the shell to fork", func() error { return lab.Equal(len(l.N1.PIDs(shell)), 2) })
	main := l.N1.MainPIDs(shell)
	l.Must(lab.Equal(len(main), 1))
	parent, _ := lab.Parent(main[0])
	l.Must(lab.Equal(parent, cmd.Process.Pid))
}

func TestTheLabKeepsTheCallersVariablesFromItsHosts(t *testing.T) {
	t.Setenv("PREFIX", "/usr")
	l := lab.Start(t, lab.Config{Clients: 1, NoKeepalived: true, NoConsul: true, NoNomad: true, NoWatcher: true})
	l.Must(lab.Equal(l.N1.Sh("echo ${PREFIX-unset}"), "unset\n"))
}
