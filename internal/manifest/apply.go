package manifest

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/config"
)

// Objects decodes documents of any kind.
func Objects(documents []Document) ([]*unstructured.Unstructured, error) {
	objects := make([]*unstructured.Unstructured, len(documents))
	for i, document := range documents {
		objects[i] = &unstructured.Unstructured{}
		if err := objects[i].UnmarshalJSON(document.JSON); err != nil {
			return nil, fmt.Errorf("%s: %w", document.Where, err)
		}
	}
	return objects, nil
}

// Apply applies objects in order, on the server. Those with no namespace go in the one given.
func Apply(ctx context.Context, c client.Client, namespace string, objects ...*unstructured.Unstructured) error {
	for _, object := range objects {
		object = object.DeepCopy()
		if namespaced, _ := c.IsObjectNamespaced(object); namespaced && object.GetNamespace() == "" {
			object.SetNamespace(namespace)
		}
		err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("holdpoint"), client.ForceOwnership)
		if err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// ApplyYAML applies text in a namespace.
func ApplyYAML(ctx context.Context, c client.Client, namespace, text string) error {
	documents, err := Split("the manifests", strings.NewReader(text))
	if err != nil {
		return err
	}
	objects, err := Objects(documents)
	if err != nil {
		return err
	}
	return Apply(ctx, c, namespace, objects...)
}

// Shipped gives the objects of the embedded manifests that fit a pattern, such as rbac/*.yaml.
func Shipped(pattern string) ([]*unstructured.Unstructured, error) {
	names, err := fs.Glob(config.Manifests, pattern)
	if err != nil {
		return nil, err
	}
	var documents []Document
	for _, name := range names {
		text, err := config.Manifests.ReadFile(name)
		if err != nil {
			return nil, err
		}
		inFile, err := Split(name, bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		documents = append(documents, inFile...)
	}
	return Objects(documents)
}
