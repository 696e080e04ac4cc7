package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/routegate/routegate/test/internal/rig"
)

// pluginBinary is in the shared folder. The binary takes its name in messages from the name of its file.
const pluginBinary = "plugin/kubectl-routegate"

// On GCE the cloud config names the mock's endpoint, which the plugin follows only when it trusts that config.
const pluginScript = "#!/bin/sh\n%sexec '%s' \"$@\" --trust-cloud-config\n"

// linkPlugin runs on the host, where Go has its caches.
func linkPlugin(ctx context.Context, shared string) error {
	binary, err := rig.Binary(ctx)
	if err != nil {
		return err
	}
	link := filepath.Join(shared, pluginBinary)
	if err := os.Mkdir(filepath.Dir(link), 0o700); err != nil {
		return err
	}
	return os.Symlink(binary, link)
}

// installPlugin makes `kubectl routegate` work with this lab's cloud, for whoever has the shared folder on PATH.
func (l *lab) installPlugin() error {
	shared := os.Getenv(sharedEnv)
	script := fmt.Appendf(nil, pluginScript, l.cloud.ShellEnv(), filepath.Join(shared, pluginBinary))
	return os.WriteFile(filepath.Join(shared, "kubectl-routegate"), script, 0o700)
}
