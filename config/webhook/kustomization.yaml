apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- manifests.yaml
# Without this, AKS exempts some namespaces from the webhooks.
commonAnnotations: {admissions.enforcer/disabled: "true"}
