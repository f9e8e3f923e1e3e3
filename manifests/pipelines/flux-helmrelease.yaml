# For a written Rollout and under the label alike. Flux also needs flux-controllers.yaml.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: web
  namespace: shop
spec:
  interval: 10m
  chart:
    spec:
      chart: ./charts/web
      reconcileStrategy: Revision
      sourceRef:
        kind: GitRepository
        name: apps
  # Longer than a release, approvals included. The default is 5m.
  timeout: 30m
  upgrade:
    # Tidegate has undone a bad release already. With this, Flux also recovers after a timeout or a retry.
    strategy:
      name: RetryOnFailure
