package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheKubeadmPageShowsTheFilesThatTheLabUses(t *testing.T) {
	page, err := os.ReadFile("../../docs/guides/kubeadm.md")
	if err != nil {
		t.Fatal(err)
	}
	paths, _ := filepath.Glob(filepath.Join("../..", exampleDir, "*"))
	if len(paths) == 0 {
		t.Fatalf("%s is empty", exampleDir)
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(string(page), "\n"+string(content)+"```\n") {
			t.Errorf("docs/guides/kubeadm.md has no code block that is %s", path)
		}
	}
}
