package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// StartChild starts cmd so that, on Linux, it dies with this process however
// that ends. The channel yields the result of cmd.Wait, and then closes.
func StartChild(cmd *exec.Cmd) (<-chan error, error) {
	cmd.SysProcAttr = dieWithParent()
	started, exited := make(chan error), make(chan error, 1)
	go func() {
		// The kernel ties the child to the thread that forked it, so that
		// thread must outlive it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			exited <- cmd.Wait()
		}
	}()
	return exited, <-started
}

// process is one program of the control plane.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited <-chan error
}

func startProcess(path string, args, env []string, logPath string) (*process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(path, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, log, log
	exited, err := StartChild(cmd)
	return &process{cmd: cmd, log: logPath, exited: exited}, err
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// failure is nil while the program runs, and then quotes the end of its log.
func (p *process) failure() error {
	select {
	case <-p.exited:
	default:
		return nil
	}
	log, _ := os.ReadFile(p.log)
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	tail := strings.Join(lines[max(0, len(lines)-10):], "\n")
	return fmt.Errorf("%s ended with %s:\n%s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, tail)
}
