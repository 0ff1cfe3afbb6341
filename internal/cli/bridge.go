package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdpoint/holdpoint/internal/bridge"
)

func (a *app) bridgeCommand() *cobra.Command {
	var (
		address, tokenFile, copyTo string
		options                    bridge.Options
	)
	command := &cobra.Command{
		Use: "bridge [--listen ADDR] -- COMMAND [ARG...]", Short: "Serve a stdio MCP server over HTTP, at /mcp",
		Long: "Serve a stdio MCP server over HTTP, at /mcp, so that a ToolServer can name it.\n" +
			"Each session gets a process of its own, so that no caller acts on another's state. One more process lists the tools, and the bridge ends when it does.\n" +
			"Whoever reaches the bridge can call its tools unasked, so give it a token that only the manager has.",
		DisableFlagsInUseLine: true,
	}
	command.Flags().SetInterspersed(false)
	command.Flags().StringVar(&address, "listen", "127.0.0.1:8080", "address to listen on")
	command.Flags().StringVar(&tokenFile, "token-file", "", "file with the bearer token that callers must bring")
	command.Flags().StringVar(&copyTo, "copy-to", "", "only copy this program to a `file`, as an init container does for a server's own image")
	command.Flags().IntVar(&options.MaxSessions, "max-sessions", 16, "most sessions at once; further callers wait")
	command.Flags().BoolVar(&options.Shared, "shared", false, "serve all callers from one process, for a server that keeps no state between calls")
	command.MarkFlagsMutuallyExclusive("shared", "max-sessions")
	command.RunE = func(command *cobra.Command, args []string) error {
		if copyTo != "" {
			return copySelf(copyTo)
		} else if err := wants(1, -1)(command, args); err != nil {
			return err
		}
		if options.MaxSessions < 1 {
			return errors.New("--max-sessions must be 1 or more; for one process and no sessions, use --shared")
		}
		var err error
		if options.Token, err = readToken(tokenFile); err != nil {
			return err
		}
		return a.bridge(command.Context(), address, options, args)
	}
	return command
}

func copySelf(path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.Open(self) //nolint:gosec // our own
	if err != nil {
		return err
	}
	defer program.Close()
	copied, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o755) //nolint:gosec // it is to be run, perhaps by another user
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, program)
	return errors.Join(err, copied.Close())
}

// readToken takes the token alone, or the whole header as a ToolServer's Secret holds it.
func readToken(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := os.ReadFile(path) //nolint:gosec // the user named it
	token := strings.TrimPrefix(strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), "Bearer ")
	if err == nil && token == "" {
		err = fmt.Errorf("%s is empty; put a long random token in it", path)
	}
	return token, err
}

func (a *app) bridge(ctx context.Context, address string, options bridge.Options, argv []string) error {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; give another address with --listen", err)
	}
	defer listener.Close()
	options.Command = func() *exec.Cmd {
		process := exec.Command(argv[0], argv[1:]...) //nolint:gosec,noctx // the user's own command, ended by Close
		process.Stderr = a.err
		return process
	}
	running, err := bridge.Start(ctx, options)
	if err != nil {
		return err
	}
	if options.Token == "" {
		fmt.Fprintln(a.err, "warning: with no --token-file, whoever reaches this address can call its tools unasked")
	}
	fmt.Fprintf(a.out, "Serving %s at http://%s/mcp\n", argv[0], listener.Addr())
	server := &http.Server{Handler: running.Handler(), ReadHeaderTimeout: 10 * time.Second}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err = <-served:
	case <-running.Ended():
		err = errors.Join(fmt.Errorf("%s has ended, so the bridge ends too", argv[0]), running.Close())
	case <-ctx.Done():
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	_ = server.Shutdown(finishing) // calls that outlast it are cut off
	_ = running.Close()            // it was asked to end, so its status says nothing
	if ctx.Err() != nil {
		return nil
	}
	return err
}
