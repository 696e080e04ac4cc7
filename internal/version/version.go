// Package version says which build of routegate this is.
package version

import (
	"cmp"
	"fmt"
	"runtime/debug"
)

// Set by the linker. A plain go install leaves them to the build information.
var version, commit string

// String returns the version and commit, as --version prints them.
func String() string {
	var module, revision string
	if info, ok := debug.ReadBuildInfo(); ok {
		if info.Main.Version != "(devel)" {
			module = info.Main.Version
		}
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				revision = setting.Value
			}
		}
	}
	return fmt.Sprintf("routegate %s (%s)", cmp.Or(version, module, "devel"), cmp.Or(commit, revision, "unknown commit"))
}
