apiVersion: v1
kind: Namespace
metadata:
  name: holdpoint-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
