# Records each write that Tidegate may decide on. Pass it to kube-apiserver with --audit-policy-file,
# or merge its Metadata rules into your own policy. The Metadata level carries a webhook's audit
# annotations and never a body, so no Secret value reaches the log.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources:
      - {group: "", resources: ["*/status"]}
      - {group: apps, resources: ["*/status"]}
      - {group: batch, resources: ["*/status"]}
  # Only for snapshots and for host ports.
  - level: Metadata
    verbs: [create]
    resources:
      - {group: "", resources: [pods]}
  - level: Metadata
    verbs: [create, update, patch, delete]
    resources:
      - {group: "", resources: [configmaps, namespaces, secrets, services]}
      - {group: apps, resources: [deployments, statefulsets, daemonsets]}
      - {group: batch, resources: [jobs, cronjobs]}
      - {group: networking.k8s.io, resources: [ingresses, networkpolicies]}
      - {group: gateway.networking.k8s.io, resources: [httproutes, grpcroutes]}
      - {group: traefik.io, resources: [traefikservices, ingressroutes]}
      - {group: policy, resources: [poddisruptionbudgets]}
      - {group: networking.istio.io, resources: [virtualservices, destinationrules]}
      - {group: tidegate.dev}
      - {group: argoproj.io, resources: [rollouts, applications]}
      - {group: rollouts.kruise.io, resources: [rollouts]}
      - {group: apps.kruise.io, resources: [clonesets]}
      - {group: apps.openshift.io, resources: [deploymentconfigs]}
