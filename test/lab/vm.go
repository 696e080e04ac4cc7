package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// machine is a set of namespaces that stands for one of the mock cloud's VMs.
// Its Node has the VM's name. It is not safe for concurrent use.
type machine struct {
	mockcloud.VM
	lab *lab
	// images are the archives that the disk does not have yet.
	images []string
	// disk outlives a stop. It holds the VM's /var, and its changes to /etc.
	disk   string
	cgroup cgroup
	// init is nil while the VM is off.
	init *exec.Cmd
}

// newMachine prepares the disk of a VM that the cloud has, and boots it.
func (l *lab) newMachine(ctx context.Context, vm mockcloud.VM, images []string) (*machine, error) {
	m := &machine{VM: vm, lab: l, images: images, disk: filepath.Join(l.dir, vm.ID), cgroup: l.cgroup.child(vm.ID)}
	l.machines[vm.ID] = m
	l.cleanups.Push(func() { _ = m.powerOff() })
	bridge, err := l.example("bridge.template")
	if err != nil {
		return nil, err
	}
	for path, content := range map[string]string{
		"etc/lab/containerd.toml": embedded("containerd.toml"),
		"etc/lab/bridge.template": bridge,
		"etc/resolv.conf":         "nameserver 127.0.0.1\n",
		"etc/hosts":               fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", l.addressOf(vm), vm.Name),
		"etc/machine-id":          fmt.Sprintf("%032x\n", vm.Interfaces[0].IP.AsSlice()),
	} {
		if err := writeFile(filepath.Join(m.disk, path), content); err != nil {
			return nil, err
		}
	}
	return m, m.boot(ctx)
}

func writeFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}

// boot returns once containerd has its images. A VM that has joined starts its kubelet then.
func (m *machine) boot(ctx context.Context) error {
	booted := filepath.Join(m.disk, "booted")
	if err := errors.Join(os.RemoveAll(booted), m.cgroup.create()); err != nil {
		return err
	}
	console, err := os.Create(filepath.Join(m.disk, "console.log"))
	if err != nil {
		return err
	}
	defer console.Close()
	// The process waits to be put in its cgroup, which then becomes the root of its cgroup namespace.
	args := []string{"-c", `read -r _ && exec unshare --cgroup sh -c "$@"`, "sh", embedded("boot.sh"), "boot.sh", m.disk, m.Name}
	for _, address := range addressesOf(m.Interfaces[0]) {
		args = append(args, address.Addr().String())
	}
	cmd := exec.Command("sh", args...)
	cmd.SysProcAttr, cmd.Stdout, cmd.Stderr = newNamespaces(), console, console
	cmd.Env = append(os.Environ(), "IMAGES="+strings.Join(m.images, " "))
	proceed, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	m.init, m.images = cmd, nil
	if err := errors.Join(m.cgroup.add(cmd.Process.Pid), m.lab.router.plug(ctx, m.VM, cmd.Process.Pid)); err != nil {
		return err
	}
	if _, err := fmt.Fprintln(proceed); err != nil {
		return err
	}
	err = rig.Await(ctx, m.Name+" to boot", func() error {
		_, err := os.Stat(booted)
		return err
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, m.logTail("console.log"))
	}
	return nil
}

// powerOff pulls the plug: the kernel kills every process of the VM with its first.
func (m *machine) powerOff() error {
	if m.init == nil {
		return nil
	}
	err := m.lab.router.unplug(m.ID)
	_ = m.init.Process.Kill()
	_ = m.init.Wait()
	m.init = nil
	// A kubelet hangs if it finds the cgroups of its last boot.
	return errors.Join(err, m.cgroup.remove())
}

// setState starts, stops or terminates the VM, in the cloud and in fact.
func (m *machine) setState(ctx context.Context, state mockcloud.State) error {
	m.lab.cloud.SetState(m.ID, state)
	return m.followCloud(ctx)
}

// followCloud boots the VM or powers it off, as the cloud now has it.
func (m *machine) followCloud(ctx context.Context) error {
	switch vm, exists := m.lab.cloud.VM(m.ID); {
	case !exists || vm.State == mockcloud.Terminated:
		return errors.Join(m.powerOff(), os.RemoveAll(m.disk))
	case !vm.State.GuestRuns():
		return m.powerOff()
	case m.init == nil && vm.State == mockcloud.Running:
		return m.boot(ctx)
	}
	return nil
}

// shell runs a script inside the VM, as root.
func (m *machine) shell(ctx context.Context, script string) (string, error) {
	return run(ctx, "", "nsenter", "--target", strconv.Itoa(m.init.Process.Pid),
		"--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup", "sh", "-ec", script)
}

// restartKubelet returns once a new kubelet is healthy.
func (m *machine) restartKubelet(ctx context.Context) error {
	_, err := m.shell(ctx, `old=$(cat /run/kubelet.pid); kill "$old"
		until [ "$(cat /run/kubelet.pid)" != "$old" ] && ss -Hltn 'sport = 10248' | grep -q .; do sleep 0.1; done`)
	return err
}

func (m *machine) logTail(path string) string {
	text, _ := run(context.Background(), "", "tail", "-n", "25", filepath.Join(m.disk, path))
	return fmt.Sprintf("--- %s: %s\n%s", m.Name, path, text)
}
