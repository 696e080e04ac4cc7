package cluster

import "syscall"

// A process group of its own keeps Ctrl-C from the child, so that the parent
// can stop things in order.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
