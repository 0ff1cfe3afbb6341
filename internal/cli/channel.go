package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

// warnUntold says, once for each cause, that a request is not reaching the people that it waits for.
func (a *app) warnUntold(request v1alpha1.Request) {
	delivery := request.RequestStatus().Delivery
	if delivery != nil && delivery.Failure != "" && !slices.Contains(a.untold, delivery.Failure) && v1alpha1.IsPending(request) {
		a.untold = append(a.untold, delivery.Failure)
		a.warn(fmt.Errorf("the message about %s has not arrived: %s", request.GetName(), delivery.Failure))
	}
}

func channelFlag(command *cobra.Command, into **v1alpha1.ChannelRef) {
	command.Flags().Func("channel", "where people are told: an ApprovalChannel's `NAME[/TO[/THREAD]]`, such as slack/C012AB3CD", func(text string) error {
		ref := &v1alpha1.ChannelRef{}
		ref.Name, ref.To, _ = strings.Cut(strings.TrimSpace(text), "/")
		if ref.To, ref.Thread, _ = strings.Cut(ref.To, "/"); ref.Name == "" {
			return errors.New("write it as slack/C012AB3CD")
		}
		*into = ref
		return nil
	})
}
