package devcluster

import (
	"context"
	_ "embed"
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdpoint/holdpoint/internal/manifest"
)

//go:embed users.yaml
var userBindings string

// install applies the shipped manifests as they are, but for where the webhooks are served.
func (c *Cluster) install(ctx context.Context) error {
	// Webhooks first, so that no kind is ever served without them.
	for _, pattern := range []string{"webhook/manifests.yaml", "crd/bases/*.yaml", "namespace/namespace.yaml", "rbac/*.yaml"} {
		objects, err := manifest.Shipped(pattern)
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
