package cluster_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/routegate/routegate/test/cluster"
)

func TestChildDiesWithItsParent(t *testing.T) {
	const roleEnv = "CLUSTER_TEST_PARENT"
	if os.Getenv(roleEnv) != "" {
		child := exec.Command("sleep", "600")
		child.Stdout = os.Stdout
		exited, err := cluster.StartChild(child)
		check(t, err)
		fmt.Println("started")
		check(t, <-exited)
		return
	}

	// Both processes hold the pipe, so it ends only when both have.
	output, input, err := os.Pipe()
	check(t, err)
	defer output.Close()
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env, parent.Stdout = append(os.Environ(), roleEnv+"=1"), input
	exited, err := cluster.StartChild(parent)
	check(t, err)
	check(t, input.Close())
	if line, err := bufio.NewReader(output).ReadString('\n'); line != "started\n" {
		t.Fatalf("the parent printed %q (%v)", line, err)
	}
	check(t, parent.Process.Kill())
	<-exited
	check(t, output.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("the child outlived its parent: %v", err)
	}
}
