package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/holdpoint/holdpoint/internal/devcluster"
)

type devOptions struct {
	dir                      string
	demo                     bool
	ollama, openAI, modelURL string
}

func (a *app) devCommand() *cobra.Command {
	var o devOptions
	command := &cobra.Command{
		Use: "dev", Short: "Run a local cluster with Holdpoint on it",
		Long: "Run etcd, kube-apiserver and the manager on loopback, until Ctrl-C. What they store stays in the folder.\n" +
			"The users are admin, alice, bob and carol; bob and carol are in group finance. Your own kubeconfig is never touched.",
		Args: wants(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if err := a.dev(command.Context(), o); command.Context().Err() == nil {
				return err
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.dir, "dir", "", "folder for the cluster's data and kubeconfigs (default ~/.holdpoint/dev)")
	flags.BoolVar(&o.demo, "demo", false, "add the example shop and its agent, on a scripted model")
	flags.StringVar(&o.ollama, "ollama", "", "run the demo on this model of your local Ollama; start that with OLLAMA_CONTEXT_LENGTH=32768")
	flags.StringVar(&o.openAI, "openai", "", "run the demo on this OpenAI model, with the key in OPENAI_API_KEY")
	flags.StringVar(&o.modelURL, "model-url", "", "base URL for --ollama or --openai, if not the usual one")
	command.MarkFlagsMutuallyExclusive("ollama", "openai")
	return command
}

func (o devOptions) model() (devcluster.OwnModel, error) {
	switch key := os.Getenv("OPENAI_API_KEY"); {
	case o.ollama != "":
		return devcluster.OwnModel{Name: o.ollama, BaseURL: cmp.Or(o.modelURL, "http://127.0.0.1:11434/v1")}, nil
	case o.openAI != "" && key == "":
		return devcluster.OwnModel{}, errors.New("--openai needs your key in the variable OPENAI_API_KEY")
	case o.openAI != "":
		return devcluster.OwnModel{Name: o.openAI, BaseURL: o.modelURL, APIKey: key}, nil
	case o.modelURL != "":
		return devcluster.OwnModel{}, errors.New("--model-url needs a model: add --ollama NAME, or --openai NAME if it takes a key")
	}
	return devcluster.OwnModel{}, nil
}

func (a *app) dev(ctx context.Context, o devOptions) error {
	model, err := o.model()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if o.dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return fmt.Errorf("%w; give a folder with --dir", err)
		}
		o.dir = filepath.Join(home, ".holdpoint", "dev")
	}
	fmt.Fprintln(a.err, "Starting etcd, kube-apiserver and the manager...")
	// The demo's servers outlast the manager, whose calls in flight may finish.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	cluster, err := devcluster.Start(ctx, devcluster.Options{Dir: o.dir, Manager: []string{self, "manager"}, Progress: a.err})
	if err != nil {
		return err
	}
	defer cluster.Stop()

	shopURL := ""
	if o.demo || model.Name != "" {
		if shopURL, err = cluster.StartDemo(serving, model); err != nil {
			return err
		}
	}
	bin, err := cluster.LinkCommands(self, Names)
	if err != nil {
		return err
	}
	a.printNextSteps(cluster, bin, shopURL, model)
	if err := cluster.Announce(shopURL); err != nil {
		return err
	}
	return cluster.Supervise(ctx)
}

func (a *app) printNextSteps(cluster *devcluster.Cluster, bin, shopURL string, model devcluster.OwnModel) {
	fmt.Fprintf(a.out, "Holdpoint is running, with its data and logs in %s\n\nOpen the console as:\n\n", cluster.Dir)
	for _, link := range cluster.LoginLinks() {
		fmt.Fprintf(a.out, "  %-6s %s\n", link[0], link[1])
	}
	fmt.Fprintf(a.out, `
Or in another terminal, be alice (or bob, carol or admin):

  export PATH="%s:$PATH" KUBECONFIG="%s"

`, bin, cluster.Kubeconfig("alice"))
	if shopURL == "" {
		fmt.Fprint(a.out, "Apply a ToolServer and an Agent as admin, or start again with --demo for an example.\n\nCtrl-C stops the cluster.\n")
		return
	}
	about := "The model is scripted, and knows only requests like these. For a real one, add --ollama MODEL or --openai MODEL."
	if model.Name != "" {
		about = "The model is " + model.Name + "."
	}
	fmt.Fprintf(a.out, `and try:

  holdpoint tools support                           # what the agent can call, and what is held
  holdpoint run support "Refund 20 on order 41"     # runs at once
  holdpoint run support "Refund 250 on order 42"    # asks you first
  holdpoint run support "Replace order 43"          # asks you a question
  kubectl get toolapprovals                         # who decided what
  curl %s/ledger                # what the shop really did

%s
Ctrl-C stops the cluster.
`, shopURL, about)
}
