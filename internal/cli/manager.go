package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/holdpoint/holdpoint/internal/devcluster"
	"github.com/holdpoint/holdpoint/internal/server/api"
)

func (a *app) postToManager(ctx context.Context, base, path, body string) (run api.ToolRun, err error) {
	if base, err = a.managerURL(base); err != nil {
		return run, err
	}
	config, err := a.kubeFlags.ToRESTConfig()
	if err != nil {
		return run, err
	}
	if config.Impersonate.UserName != "" {
		return run, errors.New("the manager knows no --as, and the call would run as yourself; give that user's --token")
	}
	// The kubeconfig's login goes along, and not its trust in the API server's certificate.
	transport, err := rest.HTTPWrappersForConfig(config, http.DefaultTransport)
	if err != nil {
		return run, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(base, "/")+"/api/"+a.namespace+path, strings.NewReader(body))
	if err != nil {
		return run, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return run, fmt.Errorf("the manager at %s: %w", base, err)
	}
	defer response.Body.Close()
	// A refusal's envelope has its message in the same place as a failed call has.
	switch err := json.NewDecoder(response.Body).Decode(&run); {
	case response.StatusCode == http.StatusUnauthorized:
		return run, errors.New("the manager takes only a token, and your kubeconfig has none that it accepts; give one with --token")
	case err != nil || (run.Status == "" && run.Error == nil):
		return run, fmt.Errorf("%s answered %s, and not as Holdpoint does; check the URL", base, response.Status)
	case run.Status == "":
		return run, run.Error
	}
	return run, nil
}

func (a *app) managerURL(flag string) (string, error) {
	switch url := cmp.Or(flag, os.Getenv("HOLDPOINT_URL"), a.urlInKubeconfig()); {
	case url == "":
		return "", errors.New("say where the manager's HTTP server is, with --url or HOLDPOINT_URL")
	case !strings.Contains(url, "://"):
		return "", fmt.Errorf("the manager's URL is %q; start it with https:// or http://", url)
	default:
		return url, nil
	}
}

func (a *app) urlInKubeconfig() string {
	raw, _ := a.kubeFlags.ToRawKubeConfigLoader().RawConfig() // connect has read it
	var extension devcluster.Extension
	if context := raw.Contexts[cmp.Or(*a.kubeFlags.Context, raw.CurrentContext)]; context != nil && raw.Clusters[context.Cluster] != nil {
		if stored, ok := raw.Clusters[context.Cluster].Extensions[devcluster.ExtensionName].(*runtime.Unknown); ok {
			_ = json.Unmarshal(stored.Raw, &extension) // one that cannot be read names no URL
		}
	}
	return extension.URL
}
