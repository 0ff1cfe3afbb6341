// Command image builds static Go programs into an image with nothing else in it. It needs no Docker.
package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

var (
	tag           = flag.String("tag", "holdpoint:dev", "the image's name")
	architectures = flag.String("arch", "amd64,arm64", "architectures to build for")
	output        = flag.String("out", "dist/holdpoint", "start of the name of each architecture's archive")
	push          = flag.Bool("push", false, "also push them, as one image, with Docker's saved logins")
	ldflags       = flag.String("ldflags", "", "more flags for the linker")
)

func main() {
	if flag.Parse(); flag.NArg() == 0 {
		log.Fatal("usage: image [flags] PACKAGE...; the first is the entry point")
	}
	if err := run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(packages []string) error {
	reference, err := name.NewTag(*tag)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(*output), 0o750)); err != nil {
		return err
	}
	var index v1.ImageIndex = empty.Index
	for architecture := range strings.SplitSeq(*architectures, ",") {
		platform, path := v1.Platform{OS: "linux", Architecture: architecture}, *output+"-"+architecture+".tar"
		image, err := build(platform, packages)
		if err == nil {
			err = tarball.WriteToFile(path, reference, image)
		}
		if err != nil {
			return err
		}
		fmt.Println("Wrote", *tag, "to", path)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	if !*push {
		return nil
	}
	return remote.WriteIndex(reference, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

func build(platform v1.Platform, packages []string) (v1.Image, error) {
	dir, err := os.MkdirTemp("", "holdpoint-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	compile := exec.CommandContext(context.Background(), "go", append([]string{"build", "-ldflags", "-s -w " + *ldflags, "-o", dir + "/"}, packages...)...)
	compile.Env, compile.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture), os.Stderr
	if err := compile.Run(); err != nil {
		return nil, err
	}
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	for _, path := range packages { // with no time or owner, so that the same source gives the same image
		program, err := os.ReadFile(filepath.Join(dir, filepath.Base(path)))
		err = errors.Join(err, archive.WriteHeader(&tar.Header{Name: filepath.Base(path), Mode: 0o555, Size: int64(len(program))}))
		if _, writeErr := archive.Write(program); errors.Join(err, writeErr) != nil {
			return nil, errors.Join(err, writeErr)
		}
	}
	closeErr := archive.Close()
	layer, layerErr := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65532:65532", Entrypoint: []string{"/" + filepath.Base(packages[0])}},
	})
	if err := errors.Join(closeErr, layerErr, err); err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}
