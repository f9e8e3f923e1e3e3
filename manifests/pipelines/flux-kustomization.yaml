# For a written Rollout and under the label alike. Flux also needs flux-controllers.yaml.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop
  namespace: flux-system
spec:
  interval: 10m
  path: ./shop
  prune: true
  sourceRef:
    kind: GitRepository
    name: apps
  wait: true
  # Longer than a release, approvals included.
  timeout: 30m
  # How soon Flux notices a `tidegate rollout retry`.
  retryInterval: 2m
