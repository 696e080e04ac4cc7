// Command image builds routegate's container image without a container engine
// or a base image. Run it through `make image`.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// platformsFile is also what the chart's node affinity is made from.
const platformsFile = "manifests/chart/files/platforms.txt"

type options struct {
	root, ldflags       string
	version, commit     string
	archive, repository string
}

func main() {
	var o options
	flag.StringVar(&o.root, "root", "../..", "the checkout")
	flag.StringVar(&o.ldflags, "ldflags", "", "flags for the linker")
	flag.StringVar(&o.version, "version", "", "the image's tag")
	flag.StringVar(&o.commit, "commit", "", "the commit, for the image's labels")
	flag.StringVar(&o.archive, "archive", "", "the OCI archive to write, unless -push is set")
	flag.StringVar(&o.repository, "push", "", "the repository to push to")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if o.version == "" || o.archive == "" && o.repository == "" {
		return errors.New("set -version, and -archive or -push")
	}
	// A bad name should not wait for the compiler.
	publish, err := destination(o)
	if err != nil {
		return err
	}
	list, err := os.ReadFile(filepath.Join(o.root, platformsFile))
	if err != nil {
		return err
	}
	var images []v1.Image
	for line := range strings.FieldsSeq(string(list)) {
		platform, err := v1.ParsePlatform(line)
		if err != nil {
			return fmt.Errorf("%s: %w", platformsFile, err)
		}
		binary, err := compile(o, *platform)
		if err != nil {
			return fmt.Errorf("compile for %s: %w", platform, err)
		}
		image, err := assemble(o, *platform, binary)
		if err != nil {
			return fmt.Errorf("assemble the image for %s: %w", platform, err)
		}
		images = append(images, image)
	}
	index, err := indexOf(images)
	if err != nil {
		return err
	}
	if err := publish(index); err != nil {
		return err
	}
	digest, err := index.Digest()
	if err == nil {
		fmt.Println("digest:", digest)
	}
	return err
}

func compile(o options, platform v1.Platform) ([]byte, error) {
	fmt.Println("compiling for", platform)
	dir, err := os.MkdirTemp("", "routegate-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, program)
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w "+o.ldflags, "-o", binary, "./cmd/"+program)
	cmd.Dir, cmd.Stdout, cmd.Stderr = o.root, os.Stderr, os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}
