package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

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
