// Command shop serves the example shop by itself.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/holdpoint/holdpoint/examples/shop"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "address to serve /mcp and /ledger on")
	stdio := flag.Bool("stdio", false, "serve on standard input and output instead")
	if flag.Parse(); *stdio {
		log.Fatal("the shop has ended: ", shop.ServeStdio(context.Background()))
	}
	token := os.Getenv("SHOP_TOKEN")
	if token == "" {
		log.Fatal("set SHOP_TOKEN to the bearer token that callers must bring")
	}
	server := &http.Server{Addr: *address, Handler: shop.Handler(token), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
