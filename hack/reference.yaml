# For crd-ref-docs, which writes docs/reference.md.
processor:
  ignoreTypes: ["List$", "^v1alpha1.Request$"]
render:
  kubernetesVersion: "1.34"
