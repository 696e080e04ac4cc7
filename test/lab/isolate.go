package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/routegate/routegate/test/internal/rig"
	"github.com/routegate/routegate/test/mockcloud"
)

// The program runs twice: on the host, where it only prepares and cleans up,
// and again in the router's namespaces, where it does everything else. These
// variables are set for the second run.
const (
	// sharedEnv names a folder that the host can see too.
	sharedEnv  = "LAB_SHARED"
	cgroupsEnv = "LAB_CGROUPS"
	cloudEnv   = "CLOUD"
)

// passedEnv is all that the lab inherits, so no proxy or cloud credential gets in.
var passedEnv = []string{"CONFORMANCE", "KEEP", "LONG", "VERSION", "UPDATE_DOCS", archivesEnv}

//go:embed files
var files embed.FS

func embedded(name string) string {
	content, err := files.ReadFile("files/" + name)
	if err != nil {
		panic(err)
	}
	return string(content)
}

// isolated reports whether this is the second run, whose parent is router.sh.
func isolated() bool { return os.Getenv(sharedEnv) != "" && os.Getppid() == 1 }

func cloudKind() mockcloud.Kind { return mockcloud.Kind(os.Getenv(cloudEnv)) }

func checkHost() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("the lab needs Linux and root, to make namespaces; `make demo` needs neither")
	}
	if os.Getenv(archivesEnv) == "" {
		return errors.New(archivesEnv + " is not set: run `make lab` or `make test-lab`, which build the image")
	}
	return nil
}

func untilSignal() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
}

// isolate runs this program again in new namespaces, which have no link to the
// host's network. When that ends, or the context does, nothing of it is left.
func isolate(ctx context.Context, kind mockcloud.Kind, output io.Writer) (err error) {
	shared, err := os.MkdirTemp("", "routegate-lab-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(shared)) }()
	if err := errors.Join(buildHelpers(ctx, shared), linkPlugin(ctx, shared)); err != nil {
		return err
	}
	own, err := parentCgroup()
	if err != nil {
		return err
	}
	group := own.child(filepath.Base(shared))
	defer func() { err = errors.Join(err, group.remove()) }()
	if err := group.create(); err != nil {
		return err
	}
	cmd, err := routerCommand(ctx)
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Env, "HOME="+shared, sharedEnv+"="+shared, cloudEnv+"="+string(kind),
		cgroupsEnv+"="+strings.Join(group, ":"), "CGROUP_V1="+strings.Join(v1Hierarchies(), " "))
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("make the router's namespaces: %w", err)
	}
	return errors.Join(os.WriteFile(filepath.Join(shared, "pid"), fmt.Append(nil, cmd.Process.Pid), 0o600), cmd.Wait())
}

func routerCommand(ctx context.Context) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	args := []string{"-c", embedded("router.sh"), "router.sh", filepath.Join(cache, "routegate"), self}
	cmd := exec.CommandContext(ctx, "sh", append(args, os.Args[1:]...)...)
	cmd.SysProcAttr = newNamespaces()
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "ROUTER_IPV4=" + routerIPv4, "ROUTER_IPV6=" + routerIPv6}
	for _, name := range passedEnv {
		cmd.Env = append(cmd.Env, name+"="+os.Getenv(name))
	}
	return cmd, nil
}

// buildHelpers runs on the host, where Go has its caches and its network.
func buildHelpers(ctx context.Context, dir string) error {
	root, err := rig.Root()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", dir, "./test/lab/pod")
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	_, err = output(cmd)
	return err
}

// output runs a command. Its error quotes what the command printed.
func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.CombinedOutput()
	if err != nil {
		return string(text), fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, text)
	}
	return string(text), nil
}

func run(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin = strings.NewReader(stdin)
	return output(cmd)
}
