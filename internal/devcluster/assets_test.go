package devcluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"

	. "github.com/onsi/gomega"
)

// The release server here is a stand-in, and its programs exit at once.
func TestDownloadFetchesOnce(t *testing.T) {
	g := NewWithT(t)
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, name := range []string{"etcd", "kube-apiserver", "kubectl"} {
		const script = "#!/bin/sh\n"
		g.Expect(files.WriteHeader(&tar.Header{Name: "controller-tools/envtest/" + name, Mode: 0o755, Size: int64(len(script))})).To(Succeed())
		g.Expect(io.WriteString(files, script)).Error().NotTo(HaveOccurred())
	}
	g.Expect(files.Close()).To(Succeed())
	g.Expect(zipped.Close()).To(Succeed())
	releases := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/archive" {
			_, _ = w.Write(archive.Bytes())
			return
		}
		sum := sha512.Sum512(archive.Bytes())
		if r.URL.Path == "/wrong" {
			sum[0]++
		}
		fmt.Fprintf(w, "releases: {v1.34.0: {}, v1.35.0: {}, v1.34.1: {envtest-v1.34.1-%s-%s.tar.gz: {hash: '%x', selfLink: 'http://%s/archive'}}}",
			runtime.GOOS, runtime.GOARCH, sum, r.Host)
	}))

	dir := t.TempDir()
	g.Expect(download(t.Context(), dir, releases.URL, io.Discard)).To(Succeed())
	g.Expect(holdsControlPlane(dir)).To(BeTrue())
	g.Expect(download(t.Context(), t.TempDir(), releases.URL+"/wrong", io.Discard)).To(MatchError(ContainSubstring("checksum")))
	releases.Close()
	g.Expect(download(t.Context(), dir, releases.URL, io.Discard)).To(Succeed())
	g.Expect(download(t.Context(), t.TempDir(), releases.URL, io.Discard)).NotTo(Succeed())
}

func TestAssetsNamesAWrongFolder(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", t.TempDir())
	NewWithT(t).Expect(Assets(t.Context(), io.Discard)).Error().To(MatchError(ContainSubstring("lacks etcd or kube-apiserver")))
}
