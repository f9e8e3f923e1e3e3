image:
  # No image is published: build the Dockerfile and name your own here.
  repository: localhost/tidegate
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

webhook:
  replicas: 2
  # For clusters whose API server cannot reach pods. `settings.listen` and `settings.metricsPort` must
  # then be free on the nodes.
  hostNetwork: false
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []

controller:
  # One leads. More replicas only shorten the gap when its node fails.
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  # Bind a cloud identity here, for cloud look-ups and Amazon's managed Prometheus.
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # For instance a Secret of your own with TIDEGATE_NOTIFY_URL, or Reloader's ALERT_* variables.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []

# By default Tidegate keeps a CA of its own, and renews it and the serving certificate.
tls:
  # Instead: a Secret with tls.crt, tls.key and ca.crt for <settings.service>.<namespace>.svc.
  secretName: ""
  # Instead: have cert-manager issue that Secret.
  certManager:
    enabled: false
    # An issuer that fills in ca.crt. Default: a CA made for Tidegate.
    issuerRef: {}
  # A ConfigMap whose ca.crt signs the API server's client certificate. With it, no other caller is answered.
  clientCaConfigMap: ""

# Credentials of `settings.metricSources`: a source's name, and a Secret in Tidegate's namespace with any of
# the keys token, headers, ca.crt, tls.crt and tls.key, or Datadog's api-key and app-key. Only the controller mounts them.
sourceSecrets: {}

# For the Prometheus Operator.
monitoring:
  podMonitor: false
  alerts: false
  # The labels by which your Prometheus selects those objects.
  labels: {}
  # A ConfigMap with a Grafana dashboard of releases, for Grafana's sidecar to load.
  grafanaDashboard: false
  # The labels by which that sidecar selects it. Default: grafana_dashboard: "1".
  grafanaLabels: {}

# ClusterRoles for people: Rollouts in the built-in view, edit and admin, and tidegate-approver.
userRoles:
  create: true
  # Let edit approve, abort and promote releases too. Otherwise admin and tidegate-approver may.
  editorsApprove: false

# Run `tidegate uninstall --yes` before `helm uninstall` deletes anything.
uninstallHook: true

# Written by `make generate` from here on.
# Each is a flag of the server: logLevel is --log-level.
settings:

  ## common
  # The kubeconfig file. Default: KUBECONFIG, ~/.kube/config, or the pod's account.
  kubeconfig: ""
  # The kubeconfig context to use.
  context: ""
  # The namespace to install into. Default: the release's.
  namespace: ""
  # Confine every feature, and the chart's rights, to these namespaces. Default: all.
  onlyNamespaces: []
  # Log what reload would do, change no workload, and leave other features off.
  observe: false
  # Plain HTTP port for /metrics, /healthz and /readyz; 0 is off.
  metricsPort: 9464
  # Address for that port. Default: the webhook's, or every interface.
  metricsAddress: ""
  # debug, info, warning or error.
  logLevel: "info"

  ## webhook
  # The URL at which the API server reaches this process.
  url: ""
  # The name of the webhook's Service.
  service: "tidegate"
  # HOST:PORT on which the webhook listens.
  listen: ":8443"
  # How long to keep serving after SIGTERM, behind a Service or with --listen.
  drain: "5s"
  # A folder with tls.crt, tls.key and ca.crt to use instead of Tidegate's own CA.
  tlsDir: ""
  # A PEM file of CAs. With it, the API server must show a certificate from one.
  clientCa: ""
  # The common or DNS names that this certificate may have. Default: any.
  clientNames: []
  # Lifetime of Tidegate's own CA.
  caLifetime: "43800h"
  # Lifetime of the serving certificate.
  certificateLifetime: "2160h"

  ## reload
  # Roll workloads when their ConfigMaps or Secrets change.
  reload: true
  # Follow every workload that does not opt out, except Jobs.
  reloadAll: false
  # Reload only in these namespaces.
  watchNamespaces: []
  # Never reload in these namespaces.
  skipNamespaces: []
  # Reload only in namespaces with these labels.
  namespaceSelector: ""
  # Follow only ConfigMaps and Secrets with these labels.
  resourceSelector: ""
  # Kinds of workload or source to leave alone, such as jobs or secrets.
  skipKinds: []
  # Honour Reloader's annotations.
  reloaderAnnotations: true
  # Honour Wave's annotations.
  waveAnnotations: true
  # How long a workload's sources must be quiet before it rolls.
  settle: "2s"
  # The longest wait for that quiet.
  maxWait: "30s"
  # Reloads under way at once, across kinds; 0 is no limit.
  maxRollouts: 20
  # How long a stuck reload counts against that limit.
  rolloutTimeout: "5m"
  # Reloads of a workload in quick succession before it is backed off; 0 is never.
  flapLimit: 5
  # The first backoff. It doubles with each reload, up to 10m.
  flapBackoff: "10s"
  # off, warn or deny. warn says what a write to a followed source will do; deny also refuses one that takes
  # away a required key.
  guardSources: "off"

  ## csi-rotation
  # Roll workloads when the Secrets Store CSI driver rotates what their pods mount.
  csiRotation: false

  ## strategies
  # Refuse Rollout strategies that cannot work.
  strategies: true
  # Also validate Kruise's and Argo's Rollouts, failing open.
  foreignRollouts: true

  ## releases
  # Carry out Rollouts.
  releases: true
  # The label of a Rollout, its workload or its Namespace that metrics give as `team`.
  teamLabel: "team"

  ## pod-drain
  # Give new pods a preStop sleep, if they are under a Rollout and behind a Service, and have no preStop.
  podDrain: true
  # How long such a pod serves on after it is told to stop.
  preStopSleep: "5s"

  ## snapshots
  # Give each revision's pods immutable copies of its config, under a Rollout or where a workload asks.
  snapshots: true
  # How long a copy is kept after nothing needs it.
  snapshotGrace: "5m"

  ## protect
  # Give a Rollout to each workload that tidegate.dev/protect covers. Needs --releases.
  protect: true

  ## argocd-syncs
  # End an automatic Argo CD sync that waits for a release, when a newer commit changes what it applied.
  argocdSyncs: true

  ## scripts
  # Split requests in other kinds of route, by the Lua scripts in ConfigMap tidegate-scripts.
  scripts: false
  # The kinds that scripts may write, such as projectcontour.io/v1/HTTPProxy.
  scriptedKinds: []

  ## analysis
  # Measure the checks of Rollouts that have spec.analysis.
  analysis: true
  # NAME=URL of each Prometheus API, Datadog site or web endpoint that checks may ask.
  metricSources: []
  # NAME=REGION[/SERVICE] of each source to sign for AWS. A workspace's own URL needs none.
  sigv4Sources: []
  # NAME=ARN of a role to assume for a signed source, such as another account's.
  sigv4Roles: []
  # PROXY=URL of each of a proxy's own metrics endpoints, if its pods are not found.
  proxyMetrics: []
  # Holds a folder for each source, with its token, keys, headers or certificates.
  sourceCredentials: "/etc/tidegate/sources"

  ## node-ports
  # Keep node ports reachable under default-deny.
  nodePorts: true
  # Which namespaces get policies: labelled, all or none.
  nodePortNamespaces: "labelled"
  # Namespaces that never get policies; * is a wildcard.
  systemNamespaces: ["kube-system", "kube-public", "kube-node-lease"]
  # The CIDRs that `outside` leaves out. Default: the Nodes' podCIDRs.
  podNetworks: []
  # How often cloud references are looked up again.
  cloudRefresh: "5m"
  # How long a host-port policy outlasts its last pod.
  hostPortGrace: "5m"
  # More addresses of the API server, for API egress: CIDRs or cloud references.
  apiAddresses: []
  # The API server's port at --api-addresses.
  apiPort: "443"

  ## notifications
  # Send notifications of reloads and release outcomes.
  notifications: true
  # The URL to post notifications to. Empty: none. Stored in a Secret.
  notifyUrl: ""
  # json, text, slack, teams or gchat.
  notifyFormat: "json"
  # Text that starts each notification, such as the cluster's name.
  notifySource: ""
  # The URL of a proxy for notifications. Stored in a Secret.
  notifyProxy: ""
  # Channels that teams may choose, as NAME=URL or NAME=FORMAT:URL, between spaces. Stored in a Secret.
  notifyChannels: ""
