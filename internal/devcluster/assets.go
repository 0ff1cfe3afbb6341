package devcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gofrs/flock"
)

const kubernetesVersion = "1.34"

// Assets gives a folder with etcd, kube-apiserver and kubectl: the one that
// KUBEBUILDER_ASSETS names, or else one that it fills, once, with micromamba if
// that is on PATH, or else with envtest's download.
func Assets(ctx context.Context, progress io.Writer) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		if !holdsControlPlane(dir) {
			return "", fmt.Errorf("KUBEBUILDER_ASSETS is %s, which lacks etcd or kube-apiserver; correct it, or unset it to have them fetched", dir)
		}
		return filepath.Abs(dir)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "holdpoint")
	if err := os.MkdirAll(cache, 0o750); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(cache, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Unlock() //nolint:errcheck // it also ends with the process

	var dir string
	if _, lookErr := exec.LookPath("micromamba"); lookErr == nil {
		if dir, err = fromConda(ctx, filepath.Join(cache, "conda-"+kubernetesVersion), progress); err == nil {
			return dir, nil
		}
	}
	dir = filepath.Join(cache, "envtest-"+kubernetesVersion)
	if downloadErr := download(ctx, dir, envtestIndex, progress); downloadErr != nil {
		return "", fmt.Errorf("could not fetch etcd and kube-apiserver; set KUBEBUILDER_ASSETS to a folder that holds them: %w",
			errors.Join(err, downloadErr))
	}
	return dir, nil
}

func holdsControlPlane(dir string) bool {
	_, etcdErr := exec.LookPath(filepath.Join(dir, "etcd"))
	_, apiErr := exec.LookPath(filepath.Join(dir, "kube-apiserver"))
	return etcdErr == nil && apiErr == nil
}

func fromConda(ctx context.Context, prefix string, progress io.Writer) (string, error) {
	bin, complete := filepath.Join(prefix, "bin"), filepath.Join(prefix, ".complete")
	if _, err := os.Stat(complete); err == nil {
		return bin, nil
	}
	fmt.Fprintf(progress, "Installing etcd and Kubernetes %s from conda-forge, once...\n", kubernetesVersion)
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	//nolint:gosec // the prefix is in our own cache folder
	output, err := exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge",
		"kubernetes-server="+kubernetesVersion, "kubernetes-client="+kubernetesVersion, "etcd").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("micromamba: %w: %s", err, output)
	}
	return bin, os.WriteFile(complete, nil, 0o600)
}
