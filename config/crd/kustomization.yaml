apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/holdpoint.dev_agentruns.yaml
- bases/holdpoint.dev_agents.yaml
- bases/holdpoint.dev_agentsessions.yaml
- bases/holdpoint.dev_approvalchannels.yaml
- bases/holdpoint.dev_approvalpolicies.yaml
- bases/holdpoint.dev_clusterapprovalpolicies.yaml
- bases/holdpoint.dev_runjournals.yaml
- bases/holdpoint.dev_toolapprovals.yaml
- bases/holdpoint.dev_toolquestions.yaml
- bases/holdpoint.dev_toolservers.yaml
