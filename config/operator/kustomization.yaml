# All but the CRDs and the namespace, so that deleting it keeps what users have stored.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../rbac
- ../webhook
- ../manager
