//go:build !linux

package cluster

import "syscall"

// Only Linux signals a parent's death. Elsewhere the child stays in our
// process group, where at least Ctrl-C reaches it.
func dieWithParent() *syscall.SysProcAttr { return nil }
