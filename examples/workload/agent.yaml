# Runs cmd/agent as a Job, on the shop in examples/stdio-server. `make image-examples` builds its image.
apiVersion: holdpoint.dev/v1alpha1
kind: Agent
metadata:
  name: refunder
spec:
  toolServerRefs: [{name: shop}]
  workload:
    suspendAfter: 5m
    template:
      spec:
        securityContext:
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        containers:
        - name: agent
          image: holdpoint-examples:dev
          command: [/agent]
          resources:
            limits: {memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
