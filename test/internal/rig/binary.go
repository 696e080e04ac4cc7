package rig

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

// BinaryEnv names a manager's binary to use in place of building one.
const BinaryEnv = "ROUTEGATE_BINARY"

// startEnv is kept because a test may later point HOME, and so Go's caches, elsewhere.
var (
	startEnv              = os.Environ()
	cacheDir, errCacheDir = os.UserCacheDir()
)

// Root returns the checkout's root: the nearest folder, from here upwards, that has the manager's source.
func Root() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "cloud-controller-manager")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s is outside routegate's checkout: run this from inside it", start)
}

var built struct {
	once sync.Once
	path string
	err  error
}

// Binary returns the path of the manager, which it builds at the first call.
// It lives in the user's cache, so that Go need not even link an unchanged one.
func Binary(ctx context.Context) (string, error) {
	built.once.Do(func() {
		if built.path = os.Getenv(BinaryEnv); built.path == "" {
			built.path, built.err = build(ctx)
		}
	})
	return built.path, built.err
}

func build(ctx context.Context) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	if errCacheDir != nil {
		return "", errCacheDir
	}
	checkout := sha256.Sum256([]byte(root))
	dir := filepath.Join(cacheDir, "routegate", fmt.Sprintf("manager-%x", checkout[:6]))
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	// Test packages run side by side, and one link is enough.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", dir, err)
	}
	path := filepath.Join(dir, "cloud-controller-manager")
	cmd := exec.CommandContext(ctx, "go", "build", "-o", path, "./cmd/cloud-controller-manager")
	cmd.Dir, cmd.Env = root, startEnv
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the manager: %w\n%s", err, bytes.TrimSpace(output))
	}
	return path, nil
}
