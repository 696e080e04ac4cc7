//go:build lab

package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/routegate/routegate/test/mockcloud"
)

func TestHelmTestPassesOnlyWithEveryPermission(t *testing.T) {
	c := use(t, dualStack)
	file, needed := "aws-policy.json", "ec2:CreateRoute"
	if c.cloud.Kind() == mockcloud.GCE {
		file, needed = "gce-role.yaml", "compute.routes.get"
	}
	policy, err := os.ReadFile(filepath.Join(c.root, "manifests/iam", file))
	check(t, err)
	shipped := regexp.MustCompile(`ec2:[A-Z]\w+|compute\.[\w.]+`).FindAllString(string(policy), -1)
	defer c.cloud.Allow("*")

	c.cloud.Allow(shipped...)
	if _, err := c.helm(t.Context(), "test", release, "--logs"); err != nil {
		t.Fatalf("with the permissions of %s: %v", file, err)
	}

	c.cloud.Allow(slices.DeleteFunc(shipped, func(permission string) bool { return permission == needed })...)
	out, err := c.helm(t.Context(), "test", release, "--logs")
	if err == nil || !regexp.MustCompile(`(?m)^permission-\S+ +failed .*`+regexp.QuoteMeta(needed)).MatchString(out) {
		t.Errorf("without %s, want a failure that names it:\n%s", needed, strings.TrimSpace(out))
	}

	// helm uninstall would not remove it.
	check(t, await(t.Context(), "the test's pod to go", func() error {
		pods, err := c.kubectl(t.Context(), "get", "pods", "--namespace=kube-system", "--selector=app.kubernetes.io/name=routegate-check", "--output=name")
		if err == nil && pods != "" {
			return errors.New(pods)
		}
		return err
	}))
}
