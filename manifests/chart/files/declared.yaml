# Written by `make generate`. Do not edit.
settings:
  kubeconfig:
    flag: kubeconfig
    kind: text
    default: ''
    halves: [webhook, controller]
  context:
    flag: context
    kind: text
    default: ''
    halves: [webhook, controller]
  namespace:
    flag: namespace
    kind: text
    default: tidegate-system
    halves: [webhook, controller]
  onlyNamespaces:
    flag: only-namespaces
    kind: list
    default: []
    halves: [webhook, controller]
  observe:
    flag: observe
    kind: flag
    default: false
    halves: [webhook, controller]
  metricsPort:
    flag: metrics-port
    kind: number
    default: 9464
    halves: [webhook, controller]
  metricsAddress:
    flag: metrics-address
    kind: text
    default: ''
    halves: [webhook, controller]
  logLevel:
    flag: log-level
    kind: text
    default: info
    halves: [webhook, controller]
  url:
    flag: url
    kind: text
    default: ''
    halves: [webhook]
  service:
    flag: service
    kind: text
    default: ''
    halves: [webhook]
  listen:
    flag: listen
    kind: text
    default: ''
    halves: [webhook]
  drain:
    flag: drain
    kind: duration
    default: 5s
    halves: [webhook]
  tlsDir:
    flag: tls-dir
    kind: text
    default: ''
    halves: [webhook]
  clientCa:
    flag: client-ca
    kind: text
    default: ''
    halves: [webhook]
  clientNames:
    flag: client-names
    kind: list
    default: []
    halves: [webhook]
  caLifetime:
    flag: ca-lifetime
    kind: duration
    default: 43800h
    halves: [webhook]
  certificateLifetime:
    flag: certificate-lifetime
    kind: duration
    default: 2160h
    halves: [webhook]
  reload:
    flag: reload
    kind: flag
    default: true
    halves: [webhook, controller]
  reloadAll:
    flag: reload-all
    kind: flag
    default: false
    halves: [webhook, controller]
  watchNamespaces:
    flag: watch-namespaces
    kind: list
    default: []
    halves: [webhook, controller]
  skipNamespaces:
    flag: skip-namespaces
    kind: list
    default: []
    halves: [webhook, controller]
  namespaceSelector:
    flag: namespace-selector
    kind: text
    default: ''
    halves: [webhook, controller]
  resourceSelector:
    flag: resource-selector
    kind: text
    default: ''
    halves: [webhook, controller]
  skipKinds:
    flag: skip-kinds
    kind: list
    default: []
    halves: [webhook, controller]
  reloaderAnnotations:
    flag: reloader-annotations
    kind: flag
    default: true
    halves: [webhook, controller]
  waveAnnotations:
    flag: wave-annotations
    kind: flag
    default: true
    halves: [webhook, controller]
  settle:
    flag: settle
    kind: duration
    default: 2s
    halves: [webhook, controller]
  maxWait:
    flag: max-wait
    kind: duration
    default: 30s
    halves: [webhook, controller]
  maxRollouts:
    flag: max-rollouts
    kind: number
    default: 20
    halves: [webhook, controller]
  rolloutTimeout:
    flag: rollout-timeout
    kind: duration
    default: 5m
    halves: [webhook, controller]
  flapLimit:
    flag: flap-limit
    kind: number
    default: 5
    halves: [webhook, controller]
  flapBackoff:
    flag: flap-backoff
    kind: duration
    default: 10s
    halves: [webhook, controller]
  guardSources:
    flag: guard-sources
    kind: text
    default: 'off'
    halves: [webhook, controller]
  csiRotation:
    flag: csi-rotation
    kind: flag
    default: false
    halves: [webhook, controller]
  strategies:
    flag: strategies
    kind: flag
    default: true
    halves: [webhook, controller]
  foreignRollouts:
    flag: foreign-rollouts
    kind: flag
    default: true
    halves: [webhook]
  releases:
    flag: releases
    kind: flag
    default: true
    halves: [webhook, controller]
  teamLabel:
    flag: team-label
    kind: text
    default: team
    halves: [webhook, controller]
  podDrain:
    flag: pod-drain
    kind: flag
    default: true
    halves: [webhook, controller]
  preStopSleep:
    flag: pre-stop-sleep
    kind: duration
    default: 5s
    halves: [webhook, controller]
  snapshots:
    flag: snapshots
    kind: flag
    default: true
    halves: [webhook, controller]
  snapshotGrace:
    flag: snapshot-grace
    kind: duration
    default: 5m
    halves: [webhook, controller]
  protect:
    flag: protect
    kind: flag
    default: true
    halves: [webhook, controller]
  argocdSyncs:
    flag: argocd-syncs
    kind: flag
    default: true
    halves: [webhook, controller]
  scripts:
    flag: scripts
    kind: flag
    default: false
    halves: [webhook, controller]
  scriptedKinds:
    flag: scripted-kinds
    kind: list
    default: []
    halves: [webhook, controller]
  analysis:
    flag: analysis
    kind: flag
    default: true
    halves: [webhook, controller]
  metricSources:
    flag: metric-sources
    kind: list
    default: []
    halves: [webhook, controller]
  sigv4Sources:
    flag: sigv4-sources
    kind: list
    default: []
    halves: [webhook, controller]
  sigv4Roles:
    flag: sigv4-roles
    kind: list
    default: []
    halves: [webhook, controller]
  proxyMetrics:
    flag: proxy-metrics
    kind: list
    default: []
    halves: [webhook, controller]
  sourceCredentials:
    flag: source-credentials
    kind: text
    default: /etc/tidegate/sources
    halves: [webhook, controller]
  nodePorts:
    flag: node-ports
    kind: flag
    default: true
    halves: [webhook, controller]
  nodePortNamespaces:
    flag: node-port-namespaces
    kind: text
    default: labelled
    halves: [webhook, controller]
  systemNamespaces:
    flag: system-namespaces
    kind: list
    default: [kube-system, kube-public, kube-node-lease]
    halves: [webhook, controller]
  podNetworks:
    flag: pod-networks
    kind: list
    default: []
    halves: [webhook, controller]
  cloudRefresh:
    flag: cloud-refresh
    kind: duration
    default: 5m
    halves: [webhook, controller]
  hostPortGrace:
    flag: host-port-grace
    kind: duration
    default: 5m
    halves: [webhook, controller]
  apiAddresses:
    flag: api-addresses
    kind: list
    default: []
    halves: [webhook, controller]
  apiPort:
    flag: api-port
    kind: text
    default: '443'
    halves: [webhook, controller]
  notifications:
    flag: notifications
    kind: flag
    default: true
    halves: [webhook, controller]
  notifyUrl:
    flag: notify-url
    kind: text
    default: ''
    halves: [controller]
    secret: true
    variable: TIDEGATE_NOTIFY_URL
  notifyFormat:
    flag: notify-format
    kind: text
    default: json
    halves: [controller]
  notifySource:
    flag: notify-source
    kind: text
    default: ''
    halves: [controller]
  notifyProxy:
    flag: notify-proxy
    kind: text
    default: ''
    halves: [controller]
    secret: true
    variable: TIDEGATE_NOTIFY_PROXY
  notifyChannels:
    flag: notify-channels
    kind: text
    default: ''
    halves: [controller]
    secret: true
    variable: TIDEGATE_NOTIFY_CHANNELS
core:
  webhook:
    cluster:
    - apiGroups: [admissionregistration.k8s.io]
      resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
      verbs: [create]
    - apiGroups: [admissionregistration.k8s.io]
      resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
      verbs: [list, watch, update, patch, delete]
      resourceNames: [tidegate]
    listed: []
    own:
    - apiGroups: ['']
      resources: [secrets]
      verbs: [create]
    - apiGroups: ['']
      resources: [secrets]
      verbs: [get, list, watch, update]
      resourceNames: [tidegate-tls]
  controller:
    cluster: []
    listed:
    - apiGroups: ['']
      resources: [events]
      verbs: [create]
    own:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [create]
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, update]
      resourceNames: [tidegate-controller]
features:
  reload:
    'true':
      observes: true
      webhook:
        cluster:
        - apiGroups: ['']
          resources: [namespaces]
          verbs: [get, list, watch]
        listed:
        - apiGroups: ['']
          resources: [configmaps, secrets]
          verbs: [get, list, watch]
        - apiGroups: [argoproj.io]
          resources: [rollouts]
          verbs: [get]
        - apiGroups: [apps]
          resources: [deployments, statefulsets, daemonsets]
          verbs: [list, watch]
        - apiGroups: [batch]
          resources: [jobs, cronjobs]
          verbs: [list, watch]
        - apiGroups: [argoproj.io]
          resources: [rollouts]
          verbs: [list, watch]
        - apiGroups: [apps.kruise.io]
          resources: [clonesets]
          verbs: [list, watch]
        - apiGroups: [apps.openshift.io]
          resources: [deploymentconfigs]
          verbs: [list, watch]
        - apiGroups: [apps]
          resources: [replicasets, controllerrevisions]
          verbs: [list]
        - apiGroups: ['']
          resources: [persistentvolumeclaims, services]
          verbs: [list]
        own:
        - apiGroups: ['']
          resources: [secrets]
          verbs: [create]
        - apiGroups: ['']
          resources: [secrets]
          verbs: [get, list, watch, update]
          resourceNames: [tidegate-reload-key]
        - apiGroups: ['']
          resources: [podtemplates]
          verbs: [create]
      controller:
        cluster:
        - apiGroups: ['']
          resources: [namespaces]
          verbs: [list, watch]
        listed:
        - apiGroups: ['']
          resources: [configmaps, secrets]
          verbs: [get, list, watch]
        - apiGroups: [apps]
          resources: [deployments, statefulsets, daemonsets]
          verbs: [list, watch, patch]
        - apiGroups: [batch]
          resources: [jobs, cronjobs]
          verbs: [list, watch, patch]
        - apiGroups: [argoproj.io]
          resources: [rollouts]
          verbs: [list, watch, patch]
        - apiGroups: [apps.kruise.io]
          resources: [clonesets]
          verbs: [list, watch, patch]
        - apiGroups: [apps.openshift.io]
          resources: [deploymentconfigs]
          verbs: [list, watch, patch]
        - apiGroups: [apps]
          resources: [replicasets, controllerrevisions]
          verbs: [list, patch]
        - apiGroups: ['']
          resources: [pods]
          verbs: [list, delete]
        - apiGroups: ['']
          resources: [persistentvolumeclaims, services]
          verbs: [list]
        - apiGroups: [batch]
          resources: [cronjobs/status]
          verbs: [patch]
        - apiGroups: [batch]
          resources: [cronjobs]
          verbs: [get]
        - apiGroups: [batch]
          resources: [jobs]
          verbs: [get, create, delete]
        own:
        - apiGroups: ['']
          resources: [secrets]
          verbs: [create]
        - apiGroups: ['']
          resources: [secrets]
          verbs: [get, list, watch, update]
          resourceNames: [tidegate-reload-key]
        - apiGroups: ['']
          resources: [secrets]
          verbs: [get, list, watch, update, delete]
        - apiGroups: ['']
          resources: [configmaps]
          verbs: [create, patch, delete]
          resourceNames: [tidegate-reload]
    'false': {}
  csiRotation:
    'true':
      observes: true
      webhook:
        cluster: []
        listed: []
        own: []
      controller:
        cluster: []
        listed:
        - apiGroups: [secrets-store.csi.x-k8s.io]
          resources: [secretproviderclasses, secretproviderclasspodstatuses]
          verbs: [list, watch]
        - apiGroups: ['']
          resources: [pods]
          verbs: [list]
        own: []
    'false': {}
  strategies:
    'true':
      observes: false
      webhook:
        cluster:
        - apiGroups: [apiextensions.k8s.io]
          resources: [customresourcedefinitions]
          verbs: [create, patch]
          resourceNames: [rollouts.tidegate.dev, rolloutpolicies.tidegate.dev]
        - apiGroups: [tidegate.dev]
          resources: [rolloutpolicies]
          verbs: [list]
        - apiGroups: [networking.k8s.io]
          resources: [ingressclasses]
          verbs: [list]
        - apiGroups: [elbv2.k8s.aws]
          resources: [ingressclassparams]
          verbs: [list]
        - apiGroups: [apiextensions.k8s.io]
          resources: [customresourcedefinitions]
          verbs: [create, patch]
          resourceNames: [trafficroutings.tidegate.dev]
        listed:
        - apiGroups: [tidegate.dev]
          resources: [rollouts]
          verbs: [list]
        - apiGroups: [rollouts.kruise.io]
          resources: [rollouts]
          verbs: [list]
        - apiGroups: [policy]
          resources: [poddisruptionbudgets]
          verbs: [list]
        - apiGroups: [apps]
          resources: [deployments]
          verbs: [get]
        - apiGroups: [apps]
          resources: [statefulsets]
          verbs: [get]
        - apiGroups: [apps]
          resources: [daemonsets]
          verbs: [get]
        - apiGroups: ['']
          resources: [services]
          verbs: [get]
        - apiGroups: [networking.istio.io]
          resources: [destinationrules]
          verbs: [get]
        - apiGroups: [networking.istio.io]
          resources: [virtualservices]
          verbs: [get]
        - apiGroups: [networking.k8s.io]
          resources: [ingresses]
          verbs: [get]
        - apiGroups: [traefik.io]
          resources: [traefikservices]
          verbs: [get]
        - apiGroups: [traefik.io]
          resources: [ingressroutes]
          verbs: [get]
        - apiGroups: [gateway.networking.k8s.io]
          resources: [httproutes]
          verbs: [get]
        - apiGroups: [gateway.networking.k8s.io]
          resources: [grpcroutes]
          verbs: [get]
        - apiGroups: [networking.istio.io]
          resources: [destinationrules]
          verbs: [list]
        - apiGroups: [networking.istio.io]
          resources: [virtualservices]
          verbs: [list]
        - apiGroups: [networking.k8s.io]
          resources: [ingresses]
          verbs: [list]
        - apiGroups: ['']
          resources: [services]
          verbs: [list]
        - apiGroups: [apps]
          resources: [deployments]
          verbs: [list]
        - apiGroups: [apps]
          resources: [daemonsets]
          verbs: [list]
        - apiGroups: [gateway.networking.k8s.io]
          resources: [backendtlspolicies]
          verbs: [list]
        - apiGroups: [networking.gke.io]
          resources: [gcpbackendpolicies]
          verbs: [list]
        - apiGroups: [networking.gke.io]
          resources: [healthcheckpolicies]
          verbs: [list]
        - apiGroups: [gateway.k8s.aws]
          resources: [targetgroupconfigurations]
          verbs: [list]
        - apiGroups: [gateway.k8s.aws]
          resources: [listenerruleconfigurations]
          verbs: [list]
        - apiGroups: [networking.k8s.io]
          resources: [networkpolicies]
          verbs: [list]
        - apiGroups: [cilium.io]
          resources: [ciliumnetworkpolicies]
          verbs: [list]
        - apiGroups: [policy.linkerd.io]
          resources: [servers]
          verbs: [list]
        - apiGroups: [security.istio.io]
          resources: [authorizationpolicies]
          verbs: [list]
        - apiGroups: [security.istio.io]
          resources: [requestauthentications]
          verbs: [list]
        - apiGroups: [security.istio.io]
          resources: [peerauthentications]
          verbs: [list]
        - apiGroups: [extensions.istio.io]
          resources: [wasmplugins]
          verbs: [list]
        - apiGroups: [networking.istio.io]
          resources: [envoyfilters]
          verbs: [list]
        - apiGroups: [agentgateway.dev]
          resources: [agentgatewaypolicies]
          verbs: [list]
        - apiGroups: [tidegate.dev]
          resources: [trafficroutings]
          verbs: [list]
        own: []
      controller:
        cluster: []
        listed: []
        own: []
    'false': {}
  releases:
    'true':
      observes: false
      webhook:
        cluster:
        - apiGroups: [apiextensions.k8s.io]
          resources: [customresourcedefinitions]
          verbs: [create, patch]
          resourceNames: [rollouts.tidegate.dev, rolloutpolicies.tidegate.dev]
        - apiGroups: [apiextensions.k8s.io]
          resources: [customresourcedefinitions]
          verbs: [create, patch]
          resourceNames: [trafficroutings.tidegate.dev]
        - apiGroups: [rbac.authorization.k8s.io]
          resources: [clusterroles]
          verbs: [get]
        - apiGroups: [rbac.authorization.k8s.io]
          resources: [clusterrolebindings]
          verbs: [list]
        - apiGroups: ['']
          resources: [namespaces]
          verbs: [get]
        listed:
        - apiGroups: [tidegate.dev]
          resources: [rollouts]
          verbs: [get, list, watch]
        - apiGroups: [rbac.authorization.k8s.io]
          resources: [roles]
          verbs: [get]
        - apiGroups: [rbac.authorization.k8s.io]
          resources: [rolebindings]
          verbs: [list]
        - apiGroups: [apps]
          resources: [deployments]
          verbs: [get, list, watch]
        - apiGroups: [apps]
          resources: [statefulsets]
          verbs: [get, list, watch]
        - apiGroups: [apps]
          resources: [daemonsets]
          verbs: [get, list, watch]
        - apiGroups: ['']
          resources: [services]
          verbs: [get, list, watch]
        - apiGroups: [networking.istio.io]
          resources: [destinationrules]
          verbs: [get, list, watch]
        - apiGroups: [networking.istio.io]
          resources: [virtualservices]
          verbs: [get, list, watch]
        - apiGroups: [networking.k8s.io]
          resources: [ingresses]
          verbs: [get, list, watch]
        - apiGroups: [traefik.io]
          resources: [traefikservices]
          verbs: [get, list, watch]
        - apiGroups: [traefik.io]
          resources: [ingressroutes]
          verbs: [get, list, watch]
        - apiGroups: [gateway.networking.k8s.io]
          resources: [httproutes]
          verbs: [get, list, watch]
        - apiGroups: [gateway.networking.k8s.io]
          resources: [grpcroutes]
          verbs: [get, list, watch]
        - apiGroups: ['']
          resources: [pods]
          verbs: [list]
        - apiGroups: [apps]
          resources: [replicasets, controllerrevisions]
          verbs: [list]
        - apiGroups: [tidegate.dev]
          resources: [rollouts/status]
          verbs: [patch]
        - apiGroups: [apps]
          resources: [deployments/status]
          verbs: [patch]
        - apiGroups: [apps]
          resources: [statefulsets/status]
          verbs: [patch]
        - apiGroups: [apps]
          resources: [daemonsets/status]
          verbs: [patch]
        - apiGroups: [tidegate.dev]
          resources: [trafficroutings]
          verbs: [list]
        own:
        - apiGroups: ['']
          resources: [podtemplates]
          verbs: [create]
      controller:
        cluster:
        - apiGroups: [tidegate.dev]
          resources: [rolloutpolicies]
          verbs: [get, list, watch]
        - apiGroups: ['']
          resources: [namespaces]
          verbs: [get, list, watch]
        - apiGroups: [networking.k8s.io]
          resources: [ingressclasses]
          verbs: [list]
        - apiGroups: [elbv2.k8s.aws]
          resources: [ingressclassparams]
          verbs: [list]
        - apiGroups: [networking.k8s.io]
          resources: [ingressclasses]
          verbs: [list, watch]
        listed:
        - apiGroups: [tidegate.dev]
          resources: [rollouts]
          verbs: [get, list, watch, patch]
        - apiGroups: [tidegate.dev]
          resources: [rollouts/status]
          verbs: [patch]
        - apiGroups: [apps]
          resources: [deployments/status]
          verbs: [patch]
        - apiGroups: [apps]
          resources: [statefulsets/status]
          verbs: [patch]
        - apiGroups: [apps]
          resources: [daemonsets/status]
          verbs: [patch]
        - apiGroups: [apps]
          resources: [deployments]
          verbs: [get, list, watch, create, update, delete]
        - apiGroups: ['']
          resources: [services]
          verbs: [get, list, watch, create, update, delete]
        - apiGroups: [apps]
          resources: [statefulsets]
          verbs: [get, list, watch, update]
        - apiGroups: [apps]
          resources: [daemonsets]
          verbs: [get, list, watch, update]
        - apiGroups: [networking.istio.io]
          resources: [destinationrules]
          verbs: [get, list, watch, update]
        - apiGroups: [networking.istio.io]
          resources: [virtualservices]
          verbs: [get, list, watch, update]
        - apiGroups: [networking.k8s.io]
          resources: [ingresses]
          verbs: [get, list, watch, create, update, delete]
        - apiGroups: [networking.k8s.io]
          resources: [ingresses]
          verbs: [get, list, watch, update]
        - apiGroups: [traefik.io]
          resources: [traefikservices]
          verbs: [get, list, watch, update]
        - apiGroups: [traefik.io]
          resources: [ingressroutes]
          verbs: [get, list, watch, update]
        - apiGroups: [gateway.networking.k8s.io]
          resources: [httproutes]
          verbs: [get, list, watch, update]
        - apiGroups: [gateway.networking.k8s.io]
          resources: [grpcroutes]
          verbs: [get, list, watch, update]
        - apiGroups: [networking.istio.io]
          resources: [destinationrules]
          verbs: [list]
        - apiGroups: [networking.istio.io]
          resources: [virtualservices]
          verbs: [list]
        - apiGroups: [networking.k8s.io]
          resources: [ingresses]
          verbs: [list]
        - apiGroups: ['']
          resources: [services]
          verbs: [list]
        - apiGroups: [apps]
          resources: [deployments]
          verbs: [list]
        - apiGroups: [apps]
          resources: [daemonsets]
          verbs: [list]
        - apiGroups: [networking.gke.io]
          resources: [healthcheckpolicies]
          verbs: [list]
        - apiGroups: [gateway.k8s.aws]
          resources: [targetgroupconfigurations]
          verbs: [list]
        - apiGroups: [gateway.k8s.aws]
          resources: [listenerruleconfigurations]
          verbs: [list]
        - apiGroups: [networking.k8s.io]
          resources: [networkpolicies]
          verbs: [list]
        - apiGroups: [cilium.io]
          resources: [ciliumnetworkpolicies]
          verbs: [list]
        - apiGroups: [policy.linkerd.io]
          resources: [servers]
          verbs: [list]
        - apiGroups: [security.istio.io]
          resources: [peerauthentications]
          verbs: [list]
        - apiGroups: [security.istio.io]
          resources: [authorizationpolicies]
          verbs: [list, watch]
        - apiGroups: [security.istio.io]
          resources: [requestauthentications]
          verbs: [list, watch]
        - apiGroups: [extensions.istio.io]
          resources: [wasmplugins]
          verbs: [list, watch]
        - apiGroups: [networking.istio.io]
          resources: [envoyfilters]
          verbs: [list, watch]
        - apiGroups: [agentgateway.dev]
          resources: [agentgatewaypolicies]
          verbs: [list, watch]
        - apiGroups: [networking.gke.io]
          resources: [gcpbackendpolicies]
          verbs: [list, watch]
        - apiGroups: [gateway.networking.k8s.io]
          resources: [backendtlspolicies]
          verbs: [list, watch]
        - apiGroups: [elbv2.k8s.aws]
          resources: [targetgroupbindings]
          verbs: [list, watch]
        - apiGroups: [tidegate.dev]
          resources: [trafficroutings]
          verbs: [get, list, watch, patch]
        - apiGroups: [tidegate.dev]
          resources: [trafficroutings/status]
          verbs: [patch]
        - apiGroups: ['']
          resources: [pods]
          verbs: [list, watch, update, delete]
        - apiGroups: ['']
          resources: [pods/eviction]
          verbs: [create]
        - apiGroups: [apps]
          resources: [replicasets]
          verbs: [list, watch, create, update, delete]
        - apiGroups: [apps]
          resources: [controllerrevisions]
          verbs: [list, watch, create, update, delete]
        - apiGroups: [policy]
          resources: [poddisruptionbudgets]
          verbs: [list, watch, create, update, delete]
        - apiGroups: ['']
          resources: [persistentvolumeclaims]
          verbs: [get]
        - apiGroups: [autoscaling]
          resources: [horizontalpodautoscalers]
          verbs: [list, watch]
        - apiGroups: [discovery.k8s.io]
          resources: [endpointslices]
          verbs: [list, watch]
        own: []
    'false': {}
  podDrain:
    'true':
      observes: false
      webhook:
        cluster: []
        listed:
        - apiGroups: [tidegate.dev]
          resources: [rollouts]
          verbs: [list, watch]
        - apiGroups: [apps]
          resources: [deployments]
          verbs: [get, list, watch]
        - apiGroups: ['']
          resources: [services]
          verbs: [list, watch]
        own: []
      controller:
        cluster: []
        listed: []
        own: []
    'false': {}
  snapshots:
    'true':
      observes: false
      webhook:
        cluster: []
        listed:
        - apiGroups: ['']
          resources: [configmaps, secrets]
          verbs: [create]
        - apiGroups: ['']
          resources: [serviceaccounts]
          verbs: [get, create]
        - apiGroups: ['']
          resources: [resourcequotas]
          verbs: [list]
        - apiGroups: ['']
          resources: [events]
          verbs: [create]
        own: []
      controller:
        cluster: []
        listed:
        - apiGroups: ['']
          resources: [configmaps, secrets]
          verbs: [create]
        - apiGroups: ['']
          resources: [serviceaccounts]
          verbs: [get, list, watch, delete]
        - apiGroups: ['']
          resources: [resourcequotas]
          verbs: [list, watch]
        - apiGroups: ['']
          resources: [configmaps]
          verbs: [get, list, delete]
        - apiGroups: ['']
          resources: [secrets]
          verbs: [delete]
        - apiGroups: [batch]
          resources: [cronjobs, jobs]
          verbs: [list, watch]
        - apiGroups: [apps]
          resources: [daemonsets, statefulsets, deployments, controllerrevisions, replicasets]
          verbs: [list, watch]
        - apiGroups: ['']
          resources: [pods]
          verbs: [list, watch]
        own: []
    'false': {}
  protect:
    'true':
      observes: false
      webhook:
        cluster:
        - apiGroups: [tidegate.dev]
          resources: [rolloutpolicies]
          verbs: [list]
        - apiGroups: ['']
          resources: [namespaces]
          verbs: [get]
        listed:
        - apiGroups: [networking.k8s.io]
          resources: [networkpolicies]
          verbs: [list]
        - apiGroups: [apps]
          resources: [controllerrevisions]
          verbs: [create]
        own: []
      controller:
        cluster:
        - apiGroups: ['']
          resources: [namespaces]
          verbs: [list, watch]
        listed:
        - apiGroups: [tidegate.dev]
          resources: [rollouts]
          verbs: [list, create, update, delete]
        - apiGroups: [discovery.k8s.io]
          resources: [endpointslices]
          verbs: [create, update, delete]
        - apiGroups: [rollouts.kruise.io]
          resources: [rollouts]
          verbs: [list, watch]
        - apiGroups: [argoproj.io]
          resources: [rollouts]
          verbs: [list, watch]
        - apiGroups: [flagger.app]
          resources: [canaries]
          verbs: [list, watch]
        own: []
    'false': {}
  argocdSyncs:
    'true':
      observes: false
      webhook:
        cluster: []
        listed:
        - apiGroups: [apps]
          resources: [deployments]
          verbs: [get]
        - apiGroups: [apps]
          resources: [statefulsets]
          verbs: [get]
        - apiGroups: [apps]
          resources: [daemonsets]
          verbs: [get]
        own: []
      controller:
        cluster: []
        listed: []
        own: []
    'false': {}
  scripts:
    'true':
      observes: false
      webhook:
        cluster: []
        listed: []
        own:
        - apiGroups: ['']
          resources: [configmaps]
          verbs: [list, watch]
          resourceNames: [tidegate-scripts]
      controller:
        cluster: []
        listed: []
        own:
        - apiGroups: ['']
          resources: [configmaps]
          verbs: [list, watch]
          resourceNames: [tidegate-scripts]
    'false': {}
  analysis:
    'true':
      observes: false
      webhook:
        cluster: []
        listed:
        - apiGroups: [batch]
          resources: [cronjobs]
          verbs: [get]
        own: []
      controller:
        cluster:
        - apiGroups: [authorization.k8s.io]
          resources: [subjectaccessreviews]
          verbs: [create]
        listed:
        - apiGroups: [batch]
          resources: [cronjobs]
          verbs: [get]
        - apiGroups: [tidegate.dev]
          resources: [rollouts/status]
          verbs: [patch]
        - apiGroups: [tidegate.dev]
          resources: [rollouts]
          verbs: [get, list, watch]
        - apiGroups: ['']
          resources: [pods]
          verbs: [list, watch]
        - apiGroups: [apps]
          resources: [deployments]
          verbs: [get]
        - apiGroups: [apps]
          resources: [statefulsets]
          verbs: [get]
        - apiGroups: [apps]
          resources: [daemonsets]
          verbs: [get]
        - apiGroups: [networking.istio.io]
          resources: [destinationrules]
          verbs: [get, list]
        - apiGroups: [networking.istio.io]
          resources: [virtualservices]
          verbs: [get, list]
        - apiGroups: [networking.k8s.io]
          resources: [ingresses]
          verbs: [get, list]
        - apiGroups: [traefik.io]
          resources: [traefikservices]
          verbs: [get, list]
        - apiGroups: [traefik.io]
          resources: [ingressroutes]
          verbs: [get, list]
        - apiGroups: [gateway.networking.k8s.io]
          resources: [httproutes]
          verbs: [get, list]
        - apiGroups: [gateway.networking.k8s.io]
          resources: [grpcroutes]
          verbs: [get, list]
        - apiGroups: ['']
          resources: [services]
          verbs: [get, list]
        - apiGroups: [apps]
          resources: [replicasets]
          verbs: [list]
        - apiGroups: [apps]
          resources: [controllerrevisions]
          verbs: [list]
        - apiGroups: [batch]
          resources: [jobs]
          verbs: [get, create, delete]
        own: []
    'false': {}
  nodePorts:
    'true':
      observes: false
      webhook:
        cluster: []
        listed:
        - apiGroups: [networking.k8s.io]
          resources: [networkpolicies]
          verbs: [list]
        own: []
      controller:
        cluster:
        - apiGroups: ['']
          resources: [namespaces, nodes]
          verbs: [list, watch]
        - apiGroups: ['']
          resources: [services]
          verbs: [list, watch]
          resourceNames: [kubernetes]
        - apiGroups: [discovery.k8s.io]
          resources: [endpointslices]
          verbs: [list, watch]
          resourceNames: [kubernetes]
        listed:
        - apiGroups: [networking.k8s.io]
          resources: [networkpolicies]
          verbs: [list, watch, create, update, delete]
        - apiGroups: ['']
          resources: [services]
          verbs: [list, watch]
        - apiGroups: ['']
          resources: [pods]
          verbs: [list, watch]
        own:
        - apiGroups: ['']
          resources: [configmaps]
          verbs: [create, patch, delete]
          resourceNames: [tidegate-node-ports]
    'false':
      observes: false
      webhook:
        cluster: []
        listed: []
        own: []
      controller:
        cluster: []
        listed:
        - apiGroups: [networking.k8s.io]
          resources: [networkpolicies]
          verbs: [list, delete]
        own:
        - apiGroups: ['']
          resources: [configmaps]
          verbs: [create, patch, delete]
          resourceNames: [tidegate-node-ports]
  notifications:
    'true':
      observes: false
      webhook:
        cluster: []
        listed: []
        own: []
      controller:
        cluster:
        - apiGroups: ['']
          resources: [namespaces]
          verbs: [list, watch]
        listed: []
        own: []
    'false': {}
scriptedKinds:
  webhook: [get]
  controller: [get, list, watch, update]
uninstall:
  cluster:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, delete]
    resourceNames: [tidegate]
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [tidegate.dev]
    resources: [rolloutpolicies]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list]
  - apiGroups: [elbv2.k8s.aws]
    resources: [ingressclassparams]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [services]
    verbs: [list, watch]
    resourceNames: [kubernetes]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
    resourceNames: [kubernetes]
  listed:
  - apiGroups: ['']
    resources: [events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch, patch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch, patch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch, patch]
  - apiGroups: [apps.kruise.io]
    resources: [clonesets]
    verbs: [list, watch, patch]
  - apiGroups: [apps.openshift.io]
    resources: [deploymentconfigs]
    verbs: [list, watch, patch]
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [list, patch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: ['']
    resources: [persistentvolumeclaims, services]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs/status]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, create, delete]
  - apiGroups: [tidegate.dev]
    resources: [rollouts]
    verbs: [get, list, watch, patch]
  - apiGroups: [tidegate.dev]
    resources: [rollouts/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [statefulsets/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [daemonsets/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: ['']
    resources: [services]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, update]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch, update]
  - apiGroups: [networking.istio.io]
    resources: [destinationrules]
    verbs: [get, list, watch, update]
  - apiGroups: [networking.istio.io]
    resources: [virtualservices]
    verbs: [get, list, watch, update]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, update]
  - apiGroups: [traefik.io]
    resources: [traefikservices]
    verbs: [get, list, watch, update]
  - apiGroups: [traefik.io]
    resources: [ingressroutes]
    verbs: [get, list, watch, update]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [get, list, watch, update]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [grpcroutes]
    verbs: [get, list, watch, update]
  - apiGroups: [networking.istio.io]
    resources: [destinationrules]
    verbs: [list]
  - apiGroups: [networking.istio.io]
    resources: [virtualservices]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list]
  - apiGroups: ['']
    resources: [services]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [networking.gke.io]
    resources: [healthcheckpolicies]
    verbs: [list]
  - apiGroups: [gateway.k8s.aws]
    resources: [targetgroupconfigurations]
    verbs: [list]
  - apiGroups: [gateway.k8s.aws]
    resources: [listenerruleconfigurations]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  - apiGroups: [cilium.io]
    resources: [ciliumnetworkpolicies]
    verbs: [list]
  - apiGroups: [policy.linkerd.io]
    resources: [servers]
    verbs: [list]
  - apiGroups: [security.istio.io]
    resources: [peerauthentications]
    verbs: [list]
  - apiGroups: [security.istio.io]
    resources: [authorizationpolicies]
    verbs: [list, watch]
  - apiGroups: [security.istio.io]
    resources: [requestauthentications]
    verbs: [list, watch]
  - apiGroups: [extensions.istio.io]
    resources: [wasmplugins]
    verbs: [list, watch]
  - apiGroups: [networking.istio.io]
    resources: [envoyfilters]
    verbs: [list, watch]
  - apiGroups: [agentgateway.dev]
    resources: [agentgatewaypolicies]
    verbs: [list, watch]
  - apiGroups: [networking.gke.io]
    resources: [gcpbackendpolicies]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [list, watch]
  - apiGroups: [tidegate.dev]
    resources: [trafficroutings]
    verbs: [get, list, watch, patch]
  - apiGroups: [tidegate.dev]
    resources: [trafficroutings/status]
    verbs: [patch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch, update, delete]
  - apiGroups: ['']
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, update, delete]
  - apiGroups: ['']
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [serviceaccounts]
    verbs: [get, list, watch, delete]
  - apiGroups: ['']
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get, list, delete]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, statefulsets, deployments, controllerrevisions, replicasets]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [tidegate.dev]
    resources: [rollouts]
    verbs: [list, create, update, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [create, update, delete]
  - apiGroups: [rollouts.kruise.io]
    resources: [rollouts]
    verbs: [list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch]
  - apiGroups: [flagger.app]
    resources: [canaries]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch, create, update, delete]
  - apiGroups: ['']
    resources: [services]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
  own:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [patch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [list]
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, delete]
    resourceNames: [tidegate-tls]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, delete]
    resourceNames: [tidegate-controller]
  - apiGroups: ['']
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [secrets]
    verbs: [create]
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, list, watch, update]
    resourceNames: [tidegate-reload-key]
  - apiGroups: ['']
    resources: [secrets]
    verbs: [get, list, watch, update, delete]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [create, patch, delete]
    resourceNames: [tidegate-reload]
  - apiGroups: ['']
    resources: [configmaps, secrets]
    verbs: [create]
  - apiGroups: ['']
    resources: [secrets]
    verbs: [delete]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [create, patch, delete]
    resourceNames: [tidegate-node-ports]
