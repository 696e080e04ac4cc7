package rig

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/routegate/routegate/test/cluster"
)

// ManagerOptions says how to run a manager. The zero value runs routegate with its defaults.
type ManagerOptions struct {
	// Binary is another program than routegate.
	Binary string
	// Kubeconfig is another identity than the chart's service account, or a proxy's.
	Kubeconfig string
	// Args, if set, replace the rig's own arguments: see [Rig.Args].
	Args []string
	// Flags come last, after Args and the address to serve on, and so win over both.
	Flags []string
	// Env is added to the mock cloud's environment, and wins over it.
	Env []string
}

// Manager is one run of a cloud-controller-manager.
type Manager struct {
	// Port is its secure port, on loopback.
	Port int

	rig     *Rig
	options ManagerOptions
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Args are the flags that point the manager, or an operator command, at this cloud and cluster.
func (r *Rig) Args(kubeconfig string) []string {
	return []string{
		"--cloud-provider=" + string(r.Cloud.Kind()), "--cloud-config=" + r.ConfigFile,
		"--cluster-name=" + r.ClusterName, "--cluster-cidr=" + r.Cluster.ClusterCIDR(), "--kubeconfig=" + kubeconfig,
	}
}

// StartManager starts a manager, and does not wait for it. It runs until it is
// stopped or the rig is closed.
func (r *Rig) StartManager(ctx context.Context, options ManagerOptions) (*Manager, error) {
	binary := options.Binary
	if binary == "" {
		var err error
		if binary, err = Binary(ctx); err != nil {
			return nil, err
		}
	}
	port, release, err := cluster.ReservePort()
	if err != nil {
		return nil, err
	}
	r.cleanups.Push(release)
	args := options.Args
	if args == nil {
		kubeconfig := cmp.Or(options.Kubeconfig, r.Kubeconfig)
		args = append(r.Args(kubeconfig), "--authentication-kubeconfig="+kubeconfig, "--authorization-kubeconfig="+kubeconfig)
	}
	args = slices.Concat(args, []string{"--bind-address=127.0.0.1", "--secure-port=" + strconv.Itoa(port)}, options.Flags)
	log, err := os.CreateTemp(r.Dir, "manager-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := r.command(context.WithoutCancel(ctx), binary, args)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, options.Env...), log, log
	done, err := cluster.StartChild(cmd)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", binary, err)
	}
	m := &Manager{Port: port, rig: r, options: options, cmd: cmd, logPath: log.Name(), exited: make(chan struct{})}
	go func() {
		<-done
		close(m.exited)
	}()
	r.cleanups.Push(m.Kill)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.managers = append(r.managers, m)
	return m, nil
}

// command also hides any cluster that the tests themselves run in.
func (r *Rig) command(ctx context.Context, binary string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = slices.DeleteFunc(r.Cloud.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "KUBE") })
	return cmd
}

// Managers returns every manager that was started, oldest first.
func (r *Rig) Managers() []*Manager {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.managers)
}

// Result is the outcome of [Rig.Run].
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs routegate to its end with exactly these arguments, in the mock
// cloud's environment. A non-zero exit is no error.
func (r *Rig) Run(ctx context.Context, args ...string) (Result, error) {
	binary, err := Binary(ctx)
	if err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := r.command(ctx, binary, args)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	done, err := cluster.StartChild(cmd)
	if err != nil {
		return Result{}, err
	}
	<-done
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}, ctx.Err()
}

// PID is the process's ID.
func (m *Manager) PID() int { return m.cmd.Process.Pid }

// Signal sends a signal, unless the manager has ended.
func (m *Manager) Signal(signal os.Signal) { _ = m.cmd.Process.Signal(signal) }

// Exited is closed when the manager has ended.
func (m *Manager) Exited() <-chan struct{} { return m.exited }

// Wait returns the exit code, which is -1 after a fatal signal.
func (m *Manager) Wait(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	select {
	case <-m.exited:
		return m.cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, fmt.Errorf("wait for the manager to end: %w", ctx.Err())
	}
}

// Stop sends SIGTERM and waits.
func (m *Manager) Stop(ctx context.Context) (int, error) {
	m.Signal(syscall.SIGTERM)
	return m.Wait(ctx)
}

// Kill is kill -9, and waits. The lease stays taken until it expires.
func (m *Manager) Kill() {
	m.Signal(syscall.SIGKILL)
	<-m.exited
}

// Restart starts another manager like this one, which the caller has ended, with any further flags.
func (m *Manager) Restart(ctx context.Context, flags ...string) (*Manager, error) {
	options := m.options
	options.Flags = slices.Concat(options.Flags, flags)
	return m.rig.StartManager(ctx, options)
}

// LogPath is the file that takes the manager's output.
func (m *Manager) LogPath() string { return m.logPath }

// Log is the output so far.
func (m *Manager) Log() string {
	log, _ := os.ReadFile(m.logPath)
	return string(log)
}

// LogTail is the last lines of Log.
func (m *Manager) LogTail(lines int) string {
	all := strings.Split(strings.TrimSpace(m.Log()), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

var loopbackClient = &http.Client{Transport: &http.Transport{
	TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // The manager signs its own certificate.
}}

// Get fetches a path such as /healthz or /metrics, as the cluster's administrator.
func (m *Manager) Get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://127.0.0.1:%d%s", m.Port, path), http.NoBody)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+m.rig.Cluster.Config.BearerToken)
	response, err := loopbackClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Metric sums the series of a metric that have all the labels, each written as `kind="node"`.
func (m *Manager) Metric(ctx context.Context, name string, labels ...string) (sum float64, err error) {
	page, err := m.Get(ctx, "/metrics")
	for line := range strings.Lines(page) {
		rest, ok := strings.CutPrefix(line, name)
		if !ok || strings.IndexAny(rest, "{ ") != 0 || slices.ContainsFunc(labels, func(l string) bool { return !strings.Contains(rest, l) }) {
			continue
		}
		value, parseErr := strconv.ParseFloat(strings.TrimSpace(rest[strings.LastIndexByte(rest, ' '):]), 64)
		sum, err = sum+value, errors.Join(err, parseErr)
	}
	return sum, err
}
