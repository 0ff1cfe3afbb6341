package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdpoint/holdpoint/internal/actions"
	"github.com/holdpoint/holdpoint/internal/authz"
	"github.com/holdpoint/holdpoint/internal/codingagent"
	"github.com/holdpoint/holdpoint/internal/manifest"
	"github.com/holdpoint/holdpoint/internal/registry"
)

// hookRBAC takes the account's name, the namespace, the agent and the user.
const hookRBAC = `# An account that can ask %[4]q about the calls of Agent %[3]s, and can decide nothing.
apiVersion: v1
kind: ServiceAccount
metadata: {name: %[1]q, namespace: %[2]q}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: %[1]q, namespace: %[2]q}
rules:
- {apiGroups: [holdpoint.dev], resources: [agents], resourceNames: [%[3]q], verbs: [use]}
- {apiGroups: [holdpoint.dev], resources: [users], resourceNames: [%[4]q], verbs: [represent]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: %[1]q, namespace: %[2]q}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]q}
subjects: [{kind: ServiceAccount, name: %[1]q, namespace: %[2]q}]
---
# That user may get and renew its token.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "%[1]s-token", namespace: %[2]q}
rules:
- {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [%[1]q], verbs: [create]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], resourceNames: [%[1]q], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "%[1]s-token", namespace: %[2]q}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "%[1]s-token"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %[4]q}]
`

func (a *app) hookInstallCommand(coder *codingagent.Client, agent, managerURL *string) *cobra.Command {
	var settings string
	command := &cobra.Command{
		Use: "install", Short: "Put the hook in the client's settings, with a token that can ask you and cannot decide", Args: cobra.NoArgs,
		Long: "Put the hook in the client's settings, with a token that can ask you and cannot decide. Run it again to renew the token.\n" +
			"If you may not create its service account, this prints what an administrator can apply.",
	}
	command.Flags().StringVar(&settings, "settings", "", "the settings file, such as a project's; by default the user's own")
	command.RunE = a.connected(func(ctx context.Context, _ []string) error {
		url, err := a.managerURL(*managerURL)
		if err != nil {
			return err
		}
		me, meErr := authz.WhoAmI(ctx, a.client)
		_, agentErr := registry.Agent(ctx, a.client, a.namespace, *agent)
		program, programErr := os.Executable()
		ownSettings, settingsErr := coder.SettingsPath()
		config, configErr := os.UserConfigDir()
		if err := cmp.Or(meErr, agentErr, programErr, settingsErr, configErr); err != nil {
			return err
		}
		account := actions.NameFor("hook-"+*agent, *agent+"\n"+me.Username)
		token, err := a.hookToken(ctx, account, fmt.Sprintf(hookRBAC, account, a.namespace, *agent, me.Username))
		if err != nil {
			return err
		}
		tokenFile := filepath.Join(config, "holdpoint", actions.NameFor(account, url+"\n"+a.namespace)+".token")
		if err := os.MkdirAll(filepath.Dir(tokenFile), 0o700); err != nil {
			return err
		}
		if err := renameio.WriteFile(tokenFile, []byte(token.Token), 0o600); err != nil {
			return err
		}
		settings = cmp.Or(settings, ownSettings)
		err = coder.Install(settings, coder.Command(program,
			"--url", url, "--namespace", a.namespace, "--agent", *agent, "--for", me.Username, "--token-file", tokenFile))
		if err != nil {
			return err
		}
		fmt.Fprintf(a.out, "The hook is in %s.\nAgent %s now judges each tool use, and asks %s.\nIts token ends on %s; run this again to renew it.\n",
			settings, *agent, me.Username, token.ExpirationTimestamp.Format(time.DateOnly))
		if *coder == codingagent.Codex {
			fmt.Fprintln(a.out, "Codex skips the hook until you trust it: open Codex and enter /hooks.")
		}
		return nil
	})
	return command
}

// hookToken sets up an account if the user may, and otherwise takes one that an administrator has set up.
func (a *app) hookToken(ctx context.Context, account, rbac string) (authenticationv1.TokenRequestStatus, error) {
	const lifetime = 30 * 24 * time.Hour
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))}}
	err := manifest.ApplyYAML(ctx, a.client, a.namespace, rbac)
	if apierrors.IsForbidden(err) {
		// An account alone is not enough: some users may make one, and not its role.
		err = a.client.Get(ctx, client.ObjectKey{Namespace: a.namespace, Name: account}, &rbacv1.RoleBinding{})
	}
	if err == nil {
		err = a.client.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: a.namespace, Name: account}}, request)
	}
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		fmt.Fprint(a.out, rbac)
		err = errors.New("you may not set up the hook's account; have an administrator apply what was printed, and run this again")
	}
	return request.Status, err
}
