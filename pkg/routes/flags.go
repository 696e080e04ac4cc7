package routes

import (
	"errors"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
)

// AddFlags adds a flag for every option that the stock manager has no flag for.
func (o *Options) AddFlags(fs *pflag.FlagSet) {
	fs.Var(gateMode{&o.Observe}, "gate",
		"With enforce, routegate keeps pods off a node until its routes are confirmed. With observe, it still manages routes, but it opens every gate and closes none.")
	fs.StringVar(&o.TaintKey, "gate-taint-key", o.TaintKey, "Key of the NoSchedule taint that holds the gate.")
	fs.DurationVar(&o.SettleDelay, "gate-settle-delay", o.SettleDelay,
		"How long a gate stays closed after its routes are confirmed. Use it if a new route takes a while to carry packets.")
	fs.DurationVar(&o.GracePeriod, "gate-grace-period", o.GracePeriod,
		"How long a node that has lost its route stays in service after the first attempt at repair.")
	fs.DurationVar(&o.StaleReadWindow, "stale-read-window", o.StaleReadWindow,
		"The longest that the cloud may take to show a write. Until this time has passed, routegate does not trust a read that still shows the old state.")
	fs.Var(selector{&o.NodeSelector}, "node-selector",
		"Label selector of the Nodes to manage. Others are never gated or deleted, and their routes stay. Empty selects all.")
	fs.IntVar(&o.BrakePercent, "brake-percent", o.BrakePercent,
		"The brake engages when more than this percentage of the Nodes is affected at once. A Node is affected if it loses its route or its VM, or is deleted. 100 turns the brake off.")
	fs.IntVar(&o.BrakeMinNodes, "brake-min-nodes", o.BrakeMinNodes, "The brake engages only when more than this many Nodes are affected.")
}

type gateMode struct{ observe *bool }

func (gateMode) Type() string { return "mode" }

func (m gateMode) String() string {
	if *m.observe {
		return "observe"
	}
	return "enforce"
}

func (m gateMode) Set(text string) error {
	if text != "enforce" && text != "observe" {
		return errors.New("use enforce or observe")
	}
	*m.observe = text == "observe"
	return nil
}

type selector struct{ value *labels.Selector }

func (selector) Type() string { return "selector" }

func (s selector) String() string {
	if *s.value == nil {
		return ""
	}
	return (*s.value).String()
}

func (s selector) Set(text string) (err error) {
	*s.value, err = labels.Parse(text)
	return err
}
