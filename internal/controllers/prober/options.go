package prober

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/routegate/routegate/internal/probe"
)

// Mode is the value of --probe.
type Mode string

// The modes.
const (
	Off     Mode = "off"
	Observe Mode = "observe"
	Auto    Mode = "auto"
	Enforce Mode = "enforce"
)

// DaemonSetEnv names the manifest of the probe's DaemonSet. It is no flag, because the
// emergency exit may give this chart's arguments to an older image, which would refuse it.
const DaemonSetEnv = "ROUTEGATE_PROBE_DAEMONSET"

// Options are the probe's flags.
type Options struct {
	Mode      Mode
	Namespace string
	// DaemonSetFile is empty if somebody else runs the probe's DaemonSet.
	DaemonSetFile string
}

// DefaultOptions returns the flags' defaults.
func DefaultOptions() Options {
	return Options{Mode: Off, Namespace: probe.DefaultNamespace, DaemonSetFile: os.Getenv(DaemonSetEnv)}
}

// On reports whether nodes are probed.
func (o Options) On() bool { return o.Mode == Observe || o.Acts() }

// Acts reports whether the results decide which nodes take pods.
func (o Options) Acts() bool { return o.Mode == Auto || o.Mode == Enforce }

// AddFlags binds the options to their flags.
func (o *Options) AddFlags(fs *pflag.FlagSet) {
	fs.StringVar((*string)(&o.Mode), "probe", string(o.Mode),
		"Whether to test traffic between pods: off, observe (only report), auto (gate or taint a node that fails while others pass) "+
			"or enforce (as auto, and a new node always waits for a pass). Needs the probe's DaemonSet. The chart's default is auto.")
	fs.StringVar(&o.Namespace, "probe-namespace", o.Namespace, "The namespace of the DaemonSet "+probe.DaemonSetName+".")
}

// Validate checks the options.
func (o Options) Validate() error {
	if o.Mode != Off && !o.On() {
		return fmt.Errorf("--probe is %q: use off, observe, auto or enforce", o.Mode)
	}
	if len(validation.IsDNS1123Label(o.Namespace)) > 0 {
		return errors.New("--probe-namespace is not a valid name: use the namespace of the probe's DaemonSet, such as " + probe.DefaultNamespace)
	}
	return nil
}
