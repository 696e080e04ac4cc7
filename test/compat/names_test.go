//go:build compat

package compat

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"github.com/routegate/routegate/test/internal/rig"
)

var (
	flagInHelp = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w.-]+)(?: (\S+))?`)
	// sampleValues has a value for each type of flag that does not take 1.
	sampleValues = map[string]string{
		"": "false", "duration": "1s", "ip": "127.0.0.1", "mode": "observe", "pattern=N,...": "file=1",
		"mapStringBool": "AllAlpha=false", "namedCertKey": "crt,key",
		"colonSeparatedMultimapStringString": "AllAlpha=false",
	}
)

func TestFlags(t *testing.T) {
	binary, err := rig.Binary(t.Context())
	must(t, err)
	for _, command := range []string{"", "check", "plan", "explain", "swap", "cleanup"} {
		args := strings.Fields(command)
		flags := releasedList(t, "flags/"+cmp.Or(command, "manager")+".txt", func() []string {
			if command == "" {
				return flagsWithValues(run(t, binary, "flags"))
			}
			return flagsWithValues(run(t, binary, command, "--help"))
		})
		if command != "" {
			flags = append(flags, strings.Fields(readFile(t, "testdata/release/flags/manager.txt"))...)
		}
		// The flags are parsed before the help is printed, and nothing else happens.
		run(t, binary, append(append(args, flags...), "--help")...)
	}
}

func flagsWithValues(help string) (flags []string) {
	for _, match := range flagInHelp.FindAllStringSubmatch(help, -1) {
		for _, name := range match[1:3] {
			if name != "" {
				flags = append(flags, name+"="+cmp.Or(sampleValues[match[3]], "1"))
			}
		}
	}
	return flags
}

// The page is generated from the code, and another test keeps it current.
func TestCauses(t *testing.T) {
	_, section, _ := strings.Cut(readFile(t, root+"docs/reference/manager.md"), "\n## Causes\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var causes []string
	for _, match := range regexp.MustCompile("(?m)^\\| `(\\w+)`").FindAllStringSubmatch(section, -1) {
		causes = append(causes, match[1])
	}
	wantNoneGone(t, "causes.txt", causes)
}

var (
	metricType   = regexp.MustCompile(`(?m)^# TYPE (routegate_\w+) (\w+)$`)
	metricLabels = regexp.MustCompile(`(?m)^(routegate_\w+)\{(.*)\}`)
	labelName    = regexp.MustCompile(`(\w+)="`)
)

// metricsOn lists the type and each label of routegate's metrics on a /metrics page.
func metricsOn(page string) (items []string) {
	for _, match := range metricType.FindAllStringSubmatch(page, -1) {
		items = append(items, match[1]+" is a "+match[2])
	}
	for _, match := range metricLabels.FindAllStringSubmatch(page, -1) {
		for _, label := range labelName.FindAllStringSubmatch(match[2], -1) {
			items = append(items, match[1]+" has the label "+label[1])
		}
	}
	return items
}
