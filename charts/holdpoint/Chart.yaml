apiVersion: v2
name: holdpoint
description: Holds an AI agent's risky tool call until the right person approves it.
type: application
version: 0.1.0
kubeVersion: ">=1.32.0-0"
