package main

import (
	"bufio"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/routegate/routegate/internal/testing/manual"
	"github.com/routegate/routegate/test/cluster"
	"github.com/routegate/routegate/test/internal/rig"
)

// asDemo makes the test binary run the demo, which saves linking another.
const asDemo = "ROUTEGATE_RUN_AS_DEMO"

func TestMain(m *testing.M) {
	if os.Getenv(asDemo) != "" {
		main()
		return
	}
	m.Run()
}

func demo(t *testing.T, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(append(os.Environ(), asDemo+"=1"), env...)
	return cmd
}

func TestStoryThenKeepThenCtrlC(t *testing.T) {
	for _, cloud := range []string{"aws", "gce"} {
		t.Run(cloud, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			cmd := demo(t, "CLOUD="+cloud, "KEEP=1", "TMPDIR="+dir)
			output, exited := runUntil(t, cmd, "Ctrl-C")
			for _, want := range []string{
				"pod web waits", "reads the route back", "binds pod web to worker-1", "deleted the Node", "deleted the route",
				"before the route worked: 0.", "export KUBECONFIG=",
			} {
				if !strings.Contains(output, want) {
					t.Errorf("the output lacks %q:\n%s", want, output)
				}
			}
			manual.Open(t, "docs/getting-started/demo.md").Shows("make demo | tail -1", regexp.MustCompile(`From join.*`).FindString(output))

			line := regexp.MustCompile(`\S+ explain ` + stuckNode).FindString(output)
			explanation, _ := exec.CommandContext(t.Context(), "sh", "-c", line).CombinedOutput()
			if !strings.Contains(string(explanation), "is in the way") {
				t.Errorf("%q printed:\n%s", line, explanation)
			}

			expectNodesToFollowVMs(t, output)

			if err := errors.Join(cmd.Process.Signal(os.Interrupt), <-exited); err != nil {
				t.Errorf("after Ctrl-C: %v", err)
			}
			expectNothingLeft(t, dir)
		})
	}
}

// expectNodesToFollowVMs makes the requests of the printed commands, and watches the Nodes.
func expectNodesToFollowVMs(t *testing.T, output string) {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", regexp.MustCompile(`KUBECONFIG=(\S+)`).FindStringSubmatch(output)[1])
	if err != nil {
		t.Fatal(err)
	}
	client := kubernetes.NewForConfigOrDie(config)
	for _, step := range []struct {
		title       string
		schedulable int
	}{{"Add a node", 2}, {"Stop " + spareNode, 1}, {"Start it again", 2}} {
		post(t, regexp.MustCompile(step.title+`\n.*`).FindString(output))
		err := rig.Await(t.Context(), "the effect of: "+step.title, func() error {
			nodes, err := client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
			if err != nil {
				return err
			}
			schedulable := slices.DeleteFunc(nodes.Items, func(n corev1.Node) bool { return !rig.Schedulable(&n) })
			return expect(len(schedulable) == step.schedulable)
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

// post stands in for curl, which `make test` does without.
func post(t *testing.T, command string) {
	t.Helper()
	_, body, _ := strings.Cut(command, " -d ")
	body = strings.NewReplacer("'", "", "$(date +%s)", "1").Replace(body)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, regexp.MustCompile(`http://\S+`).FindString(command), strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = http.Header{"Authorization": {"Bearer me"}, "Content-Type": {"application/x-www-form-urlencoded"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", command, response.Status)
	}
}

// runUntil starts the command, and returns its output up to a line with the text.
func runUntil(t *testing.T, cmd *exec.Cmd, text string) (output string, exited <-chan error) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = reader.Close() })
	cmd.Stdout, cmd.Stderr = writer, writer
	exited, err = cluster.StartChild(cmd)
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(reader); lines.Scan(); {
		if output += lines.Text() + "\n"; strings.Contains(lines.Text(), text) {
			return output, exited
		}
	}
	t.Fatalf("it ended early with %v:\n%s", <-exited, output)
	return "", nil
}

// expectNothingLeft relies on every program of the demo having a file of dir among its arguments.
func expectNothingLeft(t *testing.T, dir string) {
	t.Helper()
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("left behind: %v", files)
	}
	processes, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range processes {
		if args, _ := os.ReadFile(path); strings.Contains(string(args), dir) {
			t.Errorf("still running: %q", args)
		}
	}
}

func TestUnknownCloud(t *testing.T) {
	output, err := demo(t, "CLOUD=azure").CombinedOutput()
	if want := "demo: CLOUD is \"azure\": set it to aws or gce\n"; err == nil || string(output) != want {
		t.Errorf("got %v and %q, want a failure and %q", err, output, want)
	}
}
