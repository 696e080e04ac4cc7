package discovery

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/config"
)

// vendorFlags say which cluster this is. The rest of a vendor's command line is
// about that program, such as its --controllers=service, and not about routegate.
var vendorFlags = []string{"cloud-provider", "cluster-name", "cluster-cidr", "configure-cloud-routes", "allow-untagged-cloud"}

// routegateFlags change what routegate decides. None may name a file, an address or an identity.
var routegateFlags = slices.Concat(vendorFlags, []string{
	"controllers", "allocate-node-cidrs", "cidr-allocator-type", "use-service-account-credentials",
	"node-cidr-mask-size", "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6", "service-cluster-ip-range",
	"leader-elect", "leader-elect-resource-name", "leader-elect-resource-namespace",
	"gate", "gate-taint-key", "gate-settle-delay", "gate-grace-period", "stale-read-window", "node-selector",
	"brake-percent", "brake-min-nodes", "route-reconciliation-period", "vm-not-found-wait", "new-vm-not-found-wait",
	"label-control-plane-as-worker", "probe", "probe-namespace", "fail-over-stopped-nodes",
})

// Settings returns the flags that a command may take over, by name.
func (m *Manager) Settings() map[string]string {
	if m.Routegate {
		return m.values(routegateFlags)
	}
	return m.values(vendorFlags)
}

func (m *Manager) values(flags []string) map[string]string {
	values := map[string]string{}
	for _, name := range flags {
		if _, given := m.flags[name]; given {
			values[name] = m.Flag(name)
		}
	}
	return values
}

// Flag returns a flag's value as the manager reads it, or "" if it is not given.
func (m *Manager) Flag(name string) string {
	values := m.flags[name]
	if name == "controllers" || len(values) == 0 {
		return strings.Join(values, ",")
	}
	return values[len(values)-1]
}

// Switch returns the value of a boolean flag.
func (m *Manager) Switch(name string, byDefault bool) bool {
	value, err := strconv.ParseBool(m.Flag(name))
	if err != nil {
		return byDefault
	}
	return value
}

// roleFlags decide which controllers a manager runs, and whether it takes turns with another.
var roleFlags = []string{
	"controllers", "configure-cloud-routes", "allocate-node-cidrs", "cidr-allocator-type",
	"leader-elect", "leader-elect-resource-name", "leader-elect-resource-namespace",
}

// Unknown returns an error if what the manager runs depends on a variable whose value
// only its pod knows. Runs, Allocates, Without and Lease would then be guessing.
func (m *Manager) Unknown() error {
	suspects := slices.Clone(m.flags[strayWords])
	for _, name := range roleFlags {
		suspects = append(suspects, "--"+name+"="+m.Flag(name))
	}
	if at := slices.IndexFunc(suspects, func(word string) bool { return strings.Contains(word, "$") }); at >= 0 {
		return fmt.Errorf("cannot tell what %s runs: it has %s, and only its pod knows that variable", m, suspects[at])
	}
	return nil
}

// strayWords is the key under which parseFlags keeps the words that follow a flag and belong
// to none. Such a word may be a variable, as in "$@", that stands for any number of flags.
const strayWords = ""

// parseFlags needs no list of flags, since each vendor and release has its own.
func parseFlags(container v1.Container) map[string][]string {
	words := wordsOf(container)
	flags := map[string][]string{}
	for i := 0; i < len(words); i++ {
		name, ok := strings.CutPrefix(words[i], "--")
		if !ok {
			if len(flags) > 0 {
				flags[strayWords] = append(flags[strayWords], words[i])
			}
			continue
		}
		name, value, hasValue := strings.Cut(name, "=")
		if !hasValue {
			value = "true"
			if i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") && words[i+1] != "" {
				i++
				value = words[i]
			}
		}
		name = strings.ReplaceAll(name, "_", "-")
		flags[name] = append(flags[name], value)
	}
	return flags
}

// wordsOf returns the command line, with $(NAME) filled in where the pod gives the variable's value.
func wordsOf(container v1.Container) []string {
	words := slices.Concat(container.Command, container.Args)
	if runsScript(container) {
		words = strings.Fields(strings.NewReplacer("\\\n", " ", `"`, "", "'", "").Replace(strings.Join(words, " ")))
	}
	var pairs []string
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			pairs = append(pairs, "$("+variable.Name+")", variable.Value)
		}
	}
	expand := strings.NewReplacer(pairs...)
	for i, word := range words {
		words[i] = expand.Replace(word)
	}
	return words
}

// runsScript reports whether the flags are inside one argument, as in `sh -c "exec manager --cloud-provider=aws"`.
func runsScript(container v1.Container) bool {
	return slices.ContainsFunc(slices.Concat(container.Command, container.Args), func(word string) bool {
		return !strings.HasPrefix(word, "-") && strings.Contains(word, "--cloud-provider")
	})
}

// The controllers, by the short names that every release of the vendors' managers accepts.
const (
	Route     = "route"
	CloudNode = "cloud-node"
	Lifecycle = "cloud-node-lifecycle"
	NodeIPAM  = "nodeipam"
)

func (m *Manager) controllers() []string {
	if _, given := m.flags["controllers"]; !given {
		return []string{"*"}
	}
	return strings.FieldsFunc(m.Flag("controllers"), func(r rune) bool { return r == ',' })
}

// Runs reports whether the manager's flags turn a controller on.
func (m *Manager) Runs(controller string) bool {
	return config.ControllerEnabled(controller, m.controllers()) && (controller != Route || m.Switch("configure-cloud-routes", true))
}

// Allocates reports whether the manager gives Nodes pod CIDRs. Of the vendors, only cloud-provider-gcp can.
func (m *Manager) Allocates() bool {
	return m.Switch("allocate-node-cidrs", false) && m.Runs(NodeIPAM) && (m.Routegate || m.Flag("cloud-provider") != "aws")
}

// Without returns the --controllers list that turns these off, and keeps all else that runs.
func (m *Manager) Without(dropped ...string) []string {
	list := slices.DeleteFunc(m.controllers(), func(entry string) bool {
		return slices.Contains(config.FullNames(dropped...), config.FullNames(strings.TrimPrefix(entry, "-"))[0])
	})
	// Tools such as kOps take an empty list for the default, which is "*".
	if len(list) == 0 || slices.Contains(list, "*") {
		for _, controller := range dropped {
			list = append(list, "-"+controller)
		}
	}
	return list
}

// WithControllers returns the container's name and command line, with this --controllers flag in
// place of any other. It reports false if the flags are inside a shell script.
func (m *Manager) WithControllers(flag string) (v1.Container, bool) {
	edited := v1.Container{Name: m.Container.Name, Command: withoutControllers(m.Container.Command), Args: withoutControllers(m.Container.Args)}
	if len(m.Container.Args) > 0 {
		edited.Args = append(edited.Args, flag)
	} else {
		edited.Command = append(edited.Command, flag)
	}
	return edited, !runsScript(m.Container)
}

func withoutControllers(words []string) (kept []string) {
	for i, word := range words {
		isValue := i > 0 && words[i-1] == "--controllers"
		if !isValue && word != "--controllers" && !strings.HasPrefix(word, "--controllers=") {
			kept = append(kept, word)
		}
	}
	return kept
}
