package devcluster

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/base64"
	"io/fs"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdpoint/holdpoint/config"
	"github.com/holdpoint/holdpoint/internal/manifest"
)

//go:embed users.yaml
var userBindings string

// Shipped gives the objects of the embedded manifests that fit a pattern, such as rbac/*.yaml.
func Shipped(pattern string) ([]*unstructured.Unstructured, error) {
	names, err := fs.Glob(config.Manifests, pattern)
	if err != nil {
		return nil, err
	}
	var documents []manifest.Document
	for _, name := range names {
		text, err := config.Manifests.ReadFile(name)
		if err != nil {
			return nil, err
		}
		inFile, err := manifest.Split(name, bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		documents = append(documents, inFile...)
	}
	return manifest.Objects(documents)
}

// install applies the shipped manifests as they are, but for where the webhooks are served.
func (c *Cluster) install(ctx context.Context) error {
	// Webhooks first, so that no kind is ever served without them.
	for _, pattern := range []string{"webhook/*.yaml", "crd/bases/*.yaml", "rbac/*.yaml"} {
		objects, err := Shipped(pattern)
		if err != nil {
			return err
		}
		for _, object := range objects {
			webhooks, _ := object.Object["webhooks"].([]any)
			for _, entry := range webhooks {
				webhook := entry.(map[string]any)
				path, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
				webhook["clientConfig"] = map[string]any{
					"url": "https://" + c.address("webhook") + path, "caBundle": base64.StdEncoding.EncodeToString(c.certificate),
				}
			}
		}
		if err := manifest.Apply(ctx, c.Admin, "", objects...); err != nil {
			return err
		}
	}
	return manifest.ApplyYAML(ctx, c.Admin, Namespace, userBindings)
}
