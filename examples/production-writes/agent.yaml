# Serve the tools with: holdpoint bridge --shared --listen :8080 --token-file token -- kubernetes-mcp-server
# Its credentials must not be able to approve, or to edit Holdpoint's own objects.
apiVersion: holdpoint.dev/v1alpha1
kind: ToolServer
metadata:
  name: kubernetes
spec:
  mcp: {url: "http://kubernetes-mcp:8080/mcp"}
  headers:
  - {name: Authorization, secretKeyRef: {name: kubernetes-mcp, key: token}}
  rules:
  - {tools: ["*_list", pods_list_in_namespace, "*_get", pods_log], effect: Read}
---
apiVersion: holdpoint.dev/v1alpha1
kind: Agent
metadata:
  name: ops
spec:
  instructions: You help operate a Kubernetes cluster. Look before you change anything.
  model: {baseURL: "http://ollama:11434/v1", name: qwen3}
  toolServerRefs:
  # Not configuration_view, which calls itself read-only and shows the server's kubeconfig.
  - name: kubernetes
    tools: ["resources_*", "pods_*", events_list, namespaces_list]
  rules:
  # The team is happy for it to write unasked. The policy has the last word.
  - {tools: ["kubernetes.*"], approval: None}
