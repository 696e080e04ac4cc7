package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// destination returns what sends an index where the options say.
func destination(o options) (func(v1.ImageIndex) error, error) {
	if o.repository == "" {
		return func(index v1.ImageIndex) error { return writeArchive(index, o.archive, o.version) }, nil
	}
	// Strict validation, so that a name without a registry goes to no default one.
	tag, err := name.NewTag(o.repository+":"+o.version, name.StrictValidation)
	if err != nil {
		return nil, fmt.Errorf("name a registry and a repository, with no tag, such as registry.example/routegate: %w", err)
	}
	return func(index v1.ImageIndex) error {
		fmt.Println("pushing", tag)
		return remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
	}, nil
}

func writeArchive(index v1.ImageIndex, path, version string) error {
	fmt.Println("writing", path)
	dir, err := os.MkdirTemp("", "routegate-layout-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	tree, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	if err := tree.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": version})); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := tar.NewWriter(file)
	return errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), file.Close())
}
