// Command holdpoint is Holdpoint's command line, and its kubectl plugins.
package main

import (
	"os"

	_ "golang.org/x/crypto/x509roots/fallback" // the image has no certificates of its own

	"github.com/holdpoint/holdpoint/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
