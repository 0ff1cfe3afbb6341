package e2e

import (
	"context"
	"os/exec"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/holdpoint/holdpoint/test/framework"
)

func inRoot(program string, args ...string) Output {
	command := exec.CommandContext(context.Background(), program, args...)
	command.Dir = Root()
	return Exec(command)
}

var _ = Describe("The chart", func() {
	render := func(values string) Output {
		return inRoot("helm", "template", "holdpoint", "charts/holdpoint", "--namespace", "holdpoint-system", "--set", values)
	}

	It("wants an image, and exposes nothing without TLS", func() {
		Expect(render("replicas=2").Failed()).To(ContainSubstring("image"))
		Expect(render("image=a").OK()).NotTo(Or(ContainSubstring("kind: Ingress"), ContainSubstring("NodePort"), ContainSubstring("LoadBalancer")))
		Expect(render("image=a,ingress.host=holdpoint.example").Failed()).To(ContainSubstring("tlsSecret"))
		Expect(render("image=a,ingress.host=holdpoint.example,ingress.tlsSecret=tls").OK()).To(ContainSubstring("kind: Ingress"))
	})

	It("takes an empty key for its default, and gives the cure for a slip", func() {
		const base = "image=a,certManager=true,ingress.host=holdpoint.example,ingress.tlsSecret=tls"
		for _, key := range []string{"args", "env", "pod", "resources", "volumeMounts", "replicas", "strategy", "retention", "imagePullSecrets", "ingress.annotations"} {
			Expect(render(base+","+key+"=null").OK()).To(Equal(render(base).OK()), key)
		}
		Expect(render("image=a,ingress=null").OK()).To(Equal(render("image=a").OK()))
		Expect(render(base + ",retention=30d").Failed()).To(ContainSubstring("720h"))
		Expect(render(base + ",ingress.host=https://holdpoint.example").Failed()).To(ContainSubstring("a name alone"))
	})

	It("replaces all replicas at once when it cannot see which managers run", func() {
		Expect(render("image=a").OK()).To(And(ContainSubstring("type: Recreate"), Not(ContainSubstring("rollingUpdate"))))
		Expect(render("image=a,strategy=RollingUpdate").OK()).To(And(ContainSubstring("maxUnavailable: 0"), Not(ContainSubstring("type: Recreate"))))
	})

	It("moves the webhook's port for GKE, and keeps AKS from exempting namespaces", func() {
		Expect(render("image=a,webhookPort=10250").OK()).To(And(ContainSubstring("containerPort: 10250"), ContainSubstring("--webhook-address=:10250")))
		Expect(strings.Count(render("image=a,certManager=true").OK(), `admissions.enforcer/disabled: "true"`)).To(Equal(2))
	})

	It("hands the certificate to cert-manager when asked", func() {
		Expect(render("image=a,certManager=true,volumeMounts[0].name=oidc,volumeMounts[0].mountPath=/oidc").OK()).To(And(ContainSubstring("mountPath: /oidc"),
			ContainSubstring("kind: Certificate"), ContainSubstring("cert-manager.io/inject-ca-from"), ContainSubstring("--webhook-cert-dir")))
	})

	It("has alerts and a dashboard on metrics that the docs list", func() {
		monitoring := render("image=a,monitoring=true").OK()
		Expect(monitoring).To(And(ContainSubstring("kind: PodMonitor"), ContainSubstring("kind: PrometheusRule"), ContainSubstring("grafana_dashboard")))
		used := regexp.MustCompile(`(holdpoint_\w+?)(_bucket)?\b`).FindAllStringSubmatch(monitoring, -1)
		Expect(used).NotTo(BeEmpty())
		for _, metric := range used {
			Expect(read(Root() + "/docs/operating.md")).To(ContainSubstring("`" + metric[1] + "`"))
		}
		if _, err := exec.LookPath("promtool"); err != nil {
			Skip("promtool is not installed, so the alerts were not tried")
		}
		inRoot("promtool", "test", "rules", "config/monitoring/alerts_test.yaml").OK()
	})
})
