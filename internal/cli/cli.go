// Package cli is the holdpoint command, which is also four kubectl plugins.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/kube"
	"github.com/holdpoint/holdpoint/internal/manager"
	"github.com/holdpoint/holdpoint/internal/version"
)

// Names are those that the one binary answers to.
var Names = []string{"holdpoint", "kubectl-holdpoint", "kubectl-approve", "kubectl-reject", "kubectl-answer"}

// app is what commands share.
type app struct {
	kubeFlags *genericclioptions.ConfigFlags
	in        *os.File
	out, err  io.Writer

	// These are set by connect.
	client    client.WithWatch
	namespace string
	// untold holds the failures of channels that have been printed.
	untold []string
}

// exitCode ends the program with no more said.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// Main runs the command that argv asks for, and gives the exit code.
func Main(argv []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	a := &app{kubeFlags: genericclioptions.NewConfigFlags(true), in: os.Stdin, out: os.Stdout, err: os.Stderr}
	root := a.root(strings.TrimSuffix(filepath.Base(argv[0]), ".exe"))
	root.SetArgs(argv[1:])
	command, err := root.ExecuteContextC(ctx)
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	} else if err != nil {
		fmt.Fprintln(a.err, "error:", display.Text(explain(err)))
		if _, marked := command.Annotations[errorsExitTwo]; marked {
			return 2
		}
		return 1
	}
	return 0
}

func (a *app) root(program string) *cobra.Command {
	root := &cobra.Command{Use: "holdpoint", Short: "Hold an agent's risky tool calls until the right person approves"}
	operator := manager.Command()
	operator.Hidden = true // `holdpoint dev` runs it
	root.AddCommand(operator)
	addGroup(root, "Deciding", a.listCommand(), a.showCommand(), a.approveCommand(), a.rejectCommand(), a.answerCommand())
	addGroup(root, "Runs", a.runCommand(), a.logsCommand(), a.stopCommand())
	addGroup(root, "Your own agents and scripts", a.askCommand(), a.hookCommand())
	addGroup(root, "Tools and policy", a.toolsCommand(), a.callCommand(), a.policyCommand(), a.auditCommand(), a.bridgeCommand())
	root.AddCommand(a.devCommand(), a.doctorCommand(), &cobra.Command{
		Use: "version", Short: "Print this program's version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Fprintln(a.out, "holdpoint", version.String()) },
	})

	if plugin, ok := strings.CutPrefix(program, "kubectl-"); ok && slices.Contains(Names, program) {
		if command, _, err := root.Find([]string{plugin}); err == nil && command != root {
			root.RemoveCommand(command)
			root, command.GroupID = command, ""
		}
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl " + plugin}
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	root.PersistentPreRun = func(command *cobra.Command, _ []string) {
		if command != operator {
			log.SetLogger(logr.Discard())
			klog.SetLogger(logr.Discard())
		}
	}
	a.addKubeFlags(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// addKubeFlags takes all of kubectl's connection flags, and lists only the usual ones in help.
func (a *app) addKubeFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	a.kubeFlags.AddFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"namespace", "context", "kubeconfig"}, flag.Name)
	})
}

// connected wraps a command that needs a cluster.
func (a *app) connected(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := a.connect(); err != nil {
			return err
		}
		return run(command.Context(), args)
	}
}

func (a *app) connect() error {
	loader := a.kubeFlags.ToRawKubeConfigLoader()
	config, err := a.kubeFlags.ToRESTConfig()
	if err != nil {
		return err
	}
	if raw, err := loader.RawConfig(); err == nil && len(raw.Clusters) == 0 && config.Host == "http://localhost:8080" {
		return errors.New("no cluster is configured; set KUBECONFIG, or start a local one with `holdpoint dev --demo`")
	}
	if a.namespace, _, err = loader.Namespace(); err != nil {
		return err
	}
	a.client, err = kube.NewClient(config)
	return err
}

// within gives the list option for -n or -A.
func (a *app) within(allNamespaces bool) client.InNamespace {
	if allNamespaces {
		return ""
	}
	return client.InNamespace(a.namespace)
}

// checkNamespace keeps a misspelt namespace from passing for an empty one, for those who may read namespaces.
func (a *app) checkNamespace(ctx context.Context, allNamespaces bool) error {
	if !allNamespaces && apierrors.IsNotFound(a.client.Get(ctx, client.ObjectKey{Name: a.namespace}, &corev1.Namespace{})) {
		return fmt.Errorf("namespace %s does not exist; give another with -n", a.namespace)
	}
	return nil
}

func (a *app) onTerminal() bool { return term.IsTerminal(int(a.in.Fd())) }

// explain adds the cure to errors that come without one.
func explain(err error) string {
	message := actions.Reason(err)
	switch {
	case strings.Contains(message, "failed calling webhook"):
		return "Holdpoint's manager is not answering, so nothing was recorded; try again in a moment\n(" + message + ")"
	case meta.IsNoMatchError(err):
		return "Holdpoint is not installed on this cluster; check --context and KUBECONFIG"
	case apierrors.IsForbidden(err) && strings.Contains(message, "server groups"):
		return "the API server lets you do nothing in that name; with --as, you need the right to impersonate"
	case utilnet.IsConnectionRefused(err):
		return message + "\nIs the cluster running? Check --context and KUBECONFIG."
	}
	return message
}

// wants refuses the wrong number of arguments, and shows the right form.
func wants(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || (most >= 0 && len(args) > most) {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		return nil
	}
}
