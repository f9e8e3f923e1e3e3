# Merge into flux-system/kustomization.yaml.
patches:
  - target:
      kind: Deployment
      name: (kustomize-controller|helm-controller)
    patch: |
      # Otherwise Flux applies no commit while it waits for a release, not even the revert of that release.
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --feature-gates=CancelHealthCheckOnNewRevision=true
      # Each release that Flux waits for takes a worker, and there are 4 by default.
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --concurrent=20
