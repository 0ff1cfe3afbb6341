package devcluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"
)

// envtestIndex lists envtest's releases. Its own downloader is not used: merely importing
// that package makes a program panic at its start where no folder can be written, as in a pod.
const envtestIndex = "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml"

// download fills dir, unless it is full, from the newest release of our Kubernetes version.
func download(ctx context.Context, dir, indexURL string, progress io.Writer) error {
	if holdsControlPlane(dir) {
		return nil
	}
	fmt.Fprintf(progress, "Downloading etcd and Kubernetes %s, once...\n", kubernetesVersion)
	var index struct {
		Releases map[string]map[string]struct{ Hash, SelfLink string }
	}
	text, err := fetch(ctx, http.DefaultClient, indexURL)
	if err := errors.Join(err, yaml.Unmarshal(text, &index)); err != nil {
		return err
	}
	ours := slices.DeleteFunc(slices.Collect(maps.Keys(index.Releases)), func(release string) bool {
		_, err := version.ParseSemantic(release)
		return err != nil || !strings.HasPrefix(release, "v"+kubernetesVersion+".")
	})
	if len(ours) == 0 {
		return fmt.Errorf("%s lists no Kubernetes %s", indexURL, kubernetesVersion)
	}
	newest := slices.MaxFunc(ours, func(a, b string) int {
		order, _ := version.MustParseSemantic(a).Compare(b)
		return order
	})
	release, listed := index.Releases[newest][fmt.Sprintf("envtest-%s-%s-%s.tar.gz", newest, runtime.GOOS, runtime.GOARCH)]
	if !listed {
		return fmt.Errorf("envtest has no build for %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	archive, err := fetch(ctx, http.DefaultClient, release.SelfLink)
	if err != nil {
		return err
	} else if fmt.Sprintf("%x", sha512.Sum512(archive)) != release.Hash {
		return fmt.Errorf("%s does not have the checksum that its index gives", release.SelfLink)
	}
	if err := unpack(archive, dir+".partial"); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(dir), os.Rename(dir+".partial", dir))
}

func fetch(ctx context.Context, httpClient *http.Client, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

func unpack(archive []byte, dir string) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err := errors.Join(err, os.MkdirAll(dir, 0o750)); err != nil {
		return err
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header.Typeflag != tar.TypeReg:
			continue
		}
		program, err := io.ReadAll(files)
		if err := errors.Join(err, os.WriteFile(filepath.Join(dir, path.Base(header.Name)), program, 0o700)); err != nil { //nolint:gosec // programs
			return err
		}
	}
}
