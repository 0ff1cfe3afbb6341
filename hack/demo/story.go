package main

import (
	"context"
	"fmt"
)

func story(ctx context.Context, s *stage) {
	s.scene("The API server and the shop, an MCP server, are real. The model is scripted.")
	s.as(ctx, "alice", "holdpoint tools support", "shop.issue_refund")

	s.scene("A small refund runs.")
	s.as(ctx, "alice", `holdpoint run support "Refund 20 on order 41"`, "Succeeded")
	s.shopDid(ctx, "41", "refunded 20 once")

	s.scene("A large one waits.")
	s.as(ctx, "alice", `holdpoint run support "Refund 250 on order 42" --name big --detach`, "Started")
	approval := s.await(ctx, "big", "Waiting")
	s.as(ctx, "alice", "holdpoint list", "waits for alice")
	s.as(ctx, "alice", "holdpoint show "+approval, "amount: 250")
	s.shopDid(ctx, "42")

	s.scene("It is not bob's to decide.")
	s.as(ctx, "bob", "kubectl approve "+approval, "error: bob may not decide it")
	s.shopDid(ctx, "42")

	s.scene("alice approves, and the call runs once.")
	s.as(ctx, "alice", "kubectl approve "+approval+" --reason 'receipt seen'", "approved by alice")
	s.await(ctx, "big", "Finished")
	s.shopDid(ctx, "42", "refunded 250 once")

	s.scene("A second decision is refused.")
	s.as(ctx, "alice", "kubectl reject "+approval, "error: already Approved")
	s.shopDid(ctx, "42", "refunded 250 once")

	s.scene("One is rejected, and the model is told why.")
	s.as(ctx, "alice", `holdpoint run support "Refund 900 on order 43" --name dubious --detach`, "Started")
	s.as(ctx, "alice", "kubectl reject "+s.await(ctx, "dubious", "Waiting")+" --reason 'There is no receipt.'", "rejected by alice")
	s.as(ctx, "alice", "holdpoint logs -f dubious", "There is no receipt. (scripted reply)")
	s.shopDid(ctx, "43")

	s.scene("One expires: a rule gives refunds in a flash sale two seconds.")
	s.as(ctx, "alice", `holdpoint run support "Refund 300 on order 44" --with sale=flash`, "TimedOut")
	s.shopDid(ctx, "44")

	s.scene("One run is stopped, and its approval with it.")
	s.as(ctx, "alice", `holdpoint run support "Refund 400 on order 45" --name mistake --detach`, "Started")
	approval = s.await(ctx, "mistake", "Waiting")
	s.as(ctx, "alice", "holdpoint stop mistake", "Stopped")
	s.as(ctx, "alice", "kubectl approve "+approval, "error: was stopped")
	s.await(ctx, "mistake", "Finished")
	s.shopDid(ctx, "45")

	s.scene("The model asks a question.")
	s.as(ctx, "alice", `holdpoint run support "Replace order 46" --name swap --detach`, "Started")
	question := s.await(ctx, "swap", "Waiting")
	s.as(ctx, "alice", "holdpoint show "+question, "Which size")
	s.as(ctx, "alice", "kubectl answer "+question+" size=m", "Medium")
	s.await(ctx, "swap", "Finished")
	s.shopDid(ctx, "46", "sent size Medium once")

	s.scene("The cluster keeps the record.")
	s.as(ctx, "alice", "kubectl get toolapprovals", "Cancelled")
	if s.err == nil {
		fmt.Println("\nEvery outcome was checked at the shop. `make dev` leaves this cluster up for you.")
	}
}
