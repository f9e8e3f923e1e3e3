# For routes that argocd-cm.yaml cannot keep in sync: those with weights in git, and Istio's, Traefik's and
# AWS's. Argo CD then compares by a dry run, into which Tidegate puts the present step. Set both options: with
# client-side apply, that dry run misses a field that you remove.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
  namespace: argocd
  annotations:
    argocd.argoproj.io/compare-options: ServerSideDiff=true
spec:
  project: default
  source:
    repoURL: https://git.example/apps.git
    path: shop
  destination:
    server: https://kubernetes.default.svc
    namespace: shop
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - ServerSideApply=true
