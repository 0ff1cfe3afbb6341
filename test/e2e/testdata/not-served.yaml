# Scenarios of the MCP conformance suite that the gateway fails. docs/gateway.md says why.
server:
- completion-complete
- dns-rebinding-protection
- elicitation-sep1034-defaults
- elicitation-sep1330-enums
- prompts-get-embedded-resource
- prompts-get-simple
- prompts-get-with-args
- prompts-get-with-image
- resources-read-binary
- resources-read-text
- resources-subscribe
- resources-templates-read
- resources-unsubscribe
- tools-call-elicitation
- tools-call-sampling
- tools-call-with-logging
- tools-call-with-progress
