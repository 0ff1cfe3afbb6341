package devcluster

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/examples/shop"
	"github.com/holdpoint/holdpoint/internal/manifest"
	"github.com/holdpoint/holdpoint/internal/scripted"
)

// OwnModel is a real model for the demo's agent. The zero value means the scripted one.
type OwnModel struct{ Name, BaseURL, APIKey string }

// StartDemo serves the example shop until ctx ends, and applies its agent. It gives the shop's URL.
func (c *Cluster) StartDemo(ctx context.Context, model OwnModel) (string, error) {
	shopURL, err := c.serve(ctx, "shop", shop.Handler(c.Secret("shop")))
	if err != nil {
		return "", err
	}
	if model.Name == "" {
		modelURL, err := c.serve(ctx, "model", scripted.Model{Script: supportScript})
		if err != nil {
			return "", err
		}
		model = OwnModel{Name: "scripted", BaseURL: modelURL + "/v1"}
	}
	manifests, modelSpec := secretYAML("shop", "token", "Bearer "+c.Secret("shop")), fmt.Sprintf("baseURL: %q, name: %q", model.BaseURL, model.Name)
	if model.APIKey != "" {
		manifests += secretYAML("model", "key", model.APIKey)
		modelSpec += ", apiKeySecretRef: {name: model, key: key}"
	}
	manifests += strings.NewReplacer("http://shop:8080", shopURL, `baseURL: "http://ollama:11434/v1", name: qwen3`, modelSpec).Replace(shop.Manifests)
	if err := manifest.ApplyYAML(ctx, c.Admin, Namespace, manifests); err != nil {
		return "", err
	}
	return shopURL, c.manager.await(ctx, func(ctx context.Context) error {
		var agent v1alpha1.Agent
		if err := c.Admin.Get(ctx, client.ObjectKey{Namespace: Namespace, Name: "support"}, &agent); err != nil {
			return err
		}
		if !meta.IsStatusConditionTrue(agent.Status.Conditions, v1alpha1.ConditionReady) {
			return fmt.Errorf("the Agent is not ready: %v", agent.Status.Conditions)
		}
		return nil
	})
}

func secretYAML(name, key, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {%s: %q}}\n---\n", name, key, value)
}

func (c *Cluster) serve(ctx context.Context, name string, handler http.Handler) (string, error) {
	listener, err := c.Listen(ctx, name)
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), nil
}
