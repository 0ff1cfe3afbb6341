apiVersion: holdpoint.dev/v1alpha1
kind: ToolServer
metadata: {name: shop}
spec:
  mcp: {url: $SHOP/mcp}
  rules: [{tools: ["test_*"], effect: Read}]
---
apiVersion: holdpoint.dev/v1alpha1
kind: Agent
metadata: {name: brisk}
spec:
  toolServerRefs: [{name: shop, tools: [issue_refund, "test_*", "json_*"]}]
  gateway: {hold: 1s}
---
apiVersion: holdpoint.dev/v1alpha1
kind: Agent
metadata: {name: patient}
spec:
  toolServerRefs: [{name: shop, tools: [issue_refund]}]
