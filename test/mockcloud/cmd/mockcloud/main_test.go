package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/routegate/routegate/test/mockcloud"
)

func run(ctx context.Context, out io.Writer, args ...string) error {
	command := newCommand()
	command.SetArgs(args)
	command.SetOut(out)
	return command.ExecuteContext(ctx)
}

func TestServePrintsHowToReachItOnLoopback(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var out bytes.Buffer
	if err := run(ctx, &out, "serve", "GCE"); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"export MOCKCLOUD_URL='http://127.0.0.1:", "export GCE_METADATA_HOST=", "export MOCKCLOUD_CONFIG=", "#   project-id = mock-project"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("want %q in:\n%s", want, &out)
		}
	}
}

func TestCommands(t *testing.T) {
	cloud := mockcloud.New(t, mockcloud.AWS)
	cloud.AddVM(mockcloud.VM{Name: "a"})
	t.Setenv("MOCKCLOUD_URL", cloud.URL()+"/")
	for _, step := range []struct{ line, want string }{
		{"inject --fail outage", "1\n"},
		{"inject --on createroute --latency 2s --hide-vms a,b", "2\n"},
		{"lift 1", ""},
		{"faults", `{"id":2,"hits":0,"on":"createroute","latency":"2s","hideVMs":["a","b"]}` + "\n"},
		{"lift", ""},
		{"faults", ""},
		{"quota --routes 0 --per-minute writes=5", ""},
		{"quota --routes 3 --table rtb-1", ""},
		{"state a shutting-down", ""},
		{"routed a 10.244.1.0/24", "not routed\n"},
	} {
		var out bytes.Buffer
		if err := run(t.Context(), &out, strings.Fields(step.line)...); err != nil && !errors.Is(err, errNotRouted) || out.String() != step.want {
			t.Errorf("%s: got %q and %v, want %q", step.line, &out, err, step.want)
		}
	}
	if vm, _ := cloud.VM("a"); vm.State != mockcloud.Terminating {
		t.Errorf("the VM is %s", vm.State)
	}
	for line, want := range map[string]string{
		"serve":                                "usage: mockcloud serve aws|gce",
		"serve azure":                          "choose aws or gce",
		"serve aws --listen 8080":              "--listen",
		"faults --url=":                        "MOCKCLOUD_URL",
		"inject":                               "would change nothing",
		"inject --fail boom":                   "choose outage",
		"inject --on routes.get --hang":        "route-reads",
		"inject --latency 10":                  "like 500ms",
		"inject --hang --times -1":             "0 or more",
		"inject --hang --destination x":        "like 10.244.1.0/24",
		"lift 9":                               "no fault in force",
		"quota":                                "no quota is named",
		"quota --routes -1":                    "0 or more",
		"quota --table t --per-minute reads=1": "set routes",
		"state a repairing":                    "choose from running",
		"state b stopped":                      "no VM",
		"calls everything":                     "no operation or group",
		"routed b 10.244.1.0/24":               "no VM",
	} {
		if err := run(t.Context(), io.Discard, strings.Fields(line)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", line, err, want)
		}
	}
}

// The cloud SDKs and Kubernetes take minutes to compile.
func TestItStaysQuickToInstall(t *testing.T) {
	modules, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for module := range strings.FieldsSeq(string(modules)) {
		if module != "github.com/routegate/routegate" && !strings.HasPrefix(module, "github.com/spf13/") {
			t.Errorf("it imports %s", module)
		}
	}
}
