package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// ProgramsEnv names a folder that holds etcd, kube-apiserver,
// kube-controller-manager and kube-scheduler.
const ProgramsEnv = "ROUTEGATE_CONTROL_PLANE"

var (
	programNames      = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
	kubernetesVersion = regexp.MustCompile(`k8s\.io/kubernetes (v(\d+)\.(\d+)\.\d+)`)
)

// Programs returns the folder of the control plane's programs: the one that
// ProgramsEnv names, or else one in the user's cache, which it builds at first
// use, saying so on progress.
func Programs(ctx context.Context, progress io.Writer) (string, error) {
	dir := os.Getenv(ProgramsEnv)
	if dir == "" {
		return cachedPrograms(ctx, progress)
	}
	for _, name := range programNames {
		if _, err := exec.LookPath(filepath.Join(dir, name)); err != nil {
			return "", fmt.Errorf("%s=%s holds no program %s: put it there, or unset the variable to build one", ProgramsEnv, dir, name)
		}
	}
	return filepath.Abs(dir)
}

func cachedPrograms(ctx context.Context, progress io.Writer) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/routegate/routegate").Output()
	if err != nil {
		return "", fmt.Errorf("find the routegate checkout: run from inside it, or set %s: %w", ProgramsEnv, err)
	}
	module := filepath.Join(strings.TrimSpace(string(root)), "test", "cluster", "controlplane")
	goMod, err := os.ReadFile(filepath.Join(module, "go.mod"))
	if err != nil {
		return "", fmt.Errorf("only a checkout can build the control plane, so set %s: %w", ProgramsEnv, err)
	}
	version := kubernetesVersion.FindStringSubmatch(string(goMod))
	if version == nil {
		return "", fmt.Errorf("%s/go.mod requires no release of k8s.io/kubernetes", module)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no cache to build the control plane in, so set %s: %w", ProgramsEnv, err)
	}
	sum := sha256.Sum256(goMod)
	dir := filepath.Join(cache, "routegate", fmt.Sprintf("control-plane-%s-%x", version[1], sum[:4]))

	unlock, err := lockFile(ctx, dir+".lock", progress)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	fmt.Fprintf(progress, "Building etcd and Kubernetes %s into %s.\nThis takes a while (some 10 minutes on 2 cores), once. To use programs that you have, set %s.\n",
		version[1], dir, ProgramsEnv)
	// Without these the programs call themselves v0.0.0, and refuse to start.
	const stamp = " -X k8s.io/component-base/version."
	ldflags := "-s -w" + stamp + "gitVersion=" + version[1] + stamp + "gitMajor=" + version[2] + stamp + "gitMinor=" + version[3]
	return dir, build(ctx, module, ldflags, dir, progress)
}

// build makes dir appear only once it is complete.
func build(ctx context.Context, module, ldflags, dir string, progress io.Writer) error {
	partial := dir + ".partial"
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags="+ldflags, "-o", partial+"/", "tool")
	cmd.Dir, cmd.Stdout, cmd.Stderr = module, progress, progress
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("build the control plane: %w", err)
	}
	// go names a program after its import path, here go.etcd.io/etcd/server/v3.
	if err := os.Rename(filepath.Join(partial, "server"), filepath.Join(partial, "etcd")); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

func lockFile(ctx context.Context, path string, progress io.Writer) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	notice := time.After(time.Second)
	for {
		switch err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return unlock, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			unlock()
			return nil, fmt.Errorf("lock %s: %w", path, err)
		}
		select {
		case <-ctx.Done():
			unlock()
			return nil, ctx.Err()
		case <-notice:
			fmt.Fprintln(progress, "Another process is building the control plane, which takes a while. Waiting for it.")
		case <-time.After(pollInterval):
		}
	}
}
