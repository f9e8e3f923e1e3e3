# Written by `make generate`. Do not edit.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tidegate-webhook
  namespace: tidegate-system
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tidegate
      app.kubernetes.io/component: webhook
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidegate-webhook
  namespace: tidegate-system
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidegate-controller
  namespace: tidegate-system
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: 0.1.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidegate-webhook
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: 0.1.0
rules:
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - create
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - tidegate
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - list
  - watch
  - update
  - patch
  - delete
- apiGroups:
  - tidegate.dev
  resources:
  - rolloutpolicies
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - rollouts.tidegate.dev
  - rolloutpolicies.tidegate.dev
  resources:
  - customresourcedefinitions
  verbs:
  - create
  - patch
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - trafficroutings.tidegate.dev
  resources:
  - customresourcedefinitions
  verbs:
  - create
  - patch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  verbs:
  - get
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterrolebindings
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - networking.k8s.io
  resources:
  - ingressclasses
  verbs:
  - list
- apiGroups:
  - elbv2.k8s.aws
  resources:
  - ingressclassparams
  verbs:
  - list
- apiGroups:
  - batch
  resources:
  - cronjobs
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - list
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - controllerrevisions
  verbs:
  - create
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - roles
  verbs:
  - get
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - rolebindings
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - networking.istio.io
  resources:
  - destinationrules
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - networking.istio.io
  resources:
  - virtualservices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - traefik.io
  resources:
  - traefikservices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - traefik.io
  resources:
  - ingressroutes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - httproutes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - grpcroutes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - replicasets
  - controllerrevisions
  verbs:
  - list
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - deployments/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - statefulsets/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - daemonsets/status
  verbs:
  - patch
- apiGroups:
  - tidegate.dev
  resources:
  - trafficroutings
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - configmaps
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - argoproj.io
  resources:
  - rollouts
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  - daemonsets
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  - cronjobs
  verbs:
  - list
  - watch
- apiGroups:
  - argoproj.io
  resources:
  - rollouts
  verbs:
  - list
  - watch
- apiGroups:
  - apps.kruise.io
  resources:
  - clonesets
  verbs:
  - list
  - watch
- apiGroups:
  - apps.openshift.io
  resources:
  - deploymentconfigs
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  - services
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - configmaps
  - secrets
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - serviceaccounts
  verbs:
  - get
  - create
- apiGroups:
  - ''
  resources:
  - resourcequotas
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts
  verbs:
  - list
- apiGroups:
  - rollouts.kruise.io
  resources:
  - rollouts
  verbs:
  - list
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - get
- apiGroups:
  - networking.istio.io
  resources:
  - destinationrules
  verbs:
  - get
- apiGroups:
  - networking.istio.io
  resources:
  - virtualservices
  verbs:
  - get
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - get
- apiGroups:
  - traefik.io
  resources:
  - traefikservices
  verbs:
  - get
- apiGroups:
  - traefik.io
  resources:
  - ingressroutes
  verbs:
  - get
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - httproutes
  verbs:
  - get
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - grpcroutes
  verbs:
  - get
- apiGroups:
  - networking.istio.io
  resources:
  - destinationrules
  verbs:
  - list
- apiGroups:
  - networking.istio.io
  resources:
  - virtualservices
  verbs:
  - list
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - list
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - backendtlspolicies
  verbs:
  - list
- apiGroups:
  - networking.gke.io
  resources:
  - gcpbackendpolicies
  verbs:
  - list
- apiGroups:
  - networking.gke.io
  resources:
  - healthcheckpolicies
  verbs:
  - list
- apiGroups:
  - gateway.k8s.aws
  resources:
  - targetgroupconfigurations
  verbs:
  - list
- apiGroups:
  - gateway.k8s.aws
  resources:
  - listenerruleconfigurations
  verbs:
  - list
- apiGroups:
  - cilium.io
  resources:
  - ciliumnetworkpolicies
  verbs:
  - list
- apiGroups:
  - policy.linkerd.io
  resources:
  - servers
  verbs:
  - list
- apiGroups:
  - security.istio.io
  resources:
  - authorizationpolicies
  verbs:
  - list
- apiGroups:
  - security.istio.io
  resources:
  - requestauthentications
  verbs:
  - list
- apiGroups:
  - security.istio.io
  resources:
  - peerauthentications
  verbs:
  - list
- apiGroups:
  - extensions.istio.io
  resources:
  - wasmplugins
  verbs:
  - list
- apiGroups:
  - networking.istio.io
  resources:
  - envoyfilters
  verbs:
  - list
- apiGroups:
  - agentgateway.dev
  resources:
  - agentgatewaypolicies
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidegate-controller
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: 0.1.0
rules:
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - namespaces
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resourceNames:
  - kubernetes
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - discovery.k8s.io
  resourceNames:
  - kubernetes
  resources:
  - endpointslices
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - tidegate.dev
  resources:
  - rolloutpolicies
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - networking.k8s.io
  resources:
  - ingressclasses
  verbs:
  - list
- apiGroups:
  - elbv2.k8s.aws
  resources:
  - ingressclassparams
  verbs:
  - list
- apiGroups:
  - networking.k8s.io
  resources:
  - ingressclasses
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - cronjobs
  verbs:
  - get
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts/status
  verbs:
  - patch
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
- apiGroups:
  - networking.istio.io
  resources:
  - destinationrules
  verbs:
  - get
  - list
- apiGroups:
  - networking.istio.io
  resources:
  - virtualservices
  verbs:
  - get
  - list
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - get
  - list
- apiGroups:
  - traefik.io
  resources:
  - traefikservices
  verbs:
  - get
  - list
- apiGroups:
  - traefik.io
  resources:
  - ingressroutes
  verbs:
  - get
  - list
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - httproutes
  verbs:
  - get
  - list
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - grpcroutes
  verbs:
  - get
  - list
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - get
  - list
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - controllerrevisions
  verbs:
  - list
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - create
  - delete
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts
  verbs:
  - list
  - create
  - update
  - delete
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - create
  - update
  - delete
- apiGroups:
  - rollouts.kruise.io
  resources:
  - rollouts
  verbs:
  - list
  - watch
- apiGroups:
  - argoproj.io
  resources:
  - rollouts
  verbs:
  - list
  - watch
- apiGroups:
  - flagger.app
  resources:
  - canaries
  verbs:
  - list
  - watch
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - apps
  resources:
  - deployments/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - statefulsets/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - daemonsets/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - networking.istio.io
  resources:
  - destinationrules
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - networking.istio.io
  resources:
  - virtualservices
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - traefik.io
  resources:
  - traefikservices
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - traefik.io
  resources:
  - ingressroutes
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - httproutes
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - grpcroutes
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - networking.istio.io
  resources:
  - destinationrules
  verbs:
  - list
- apiGroups:
  - networking.istio.io
  resources:
  - virtualservices
  verbs:
  - list
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - list
- apiGroups:
  - networking.gke.io
  resources:
  - healthcheckpolicies
  verbs:
  - list
- apiGroups:
  - gateway.k8s.aws
  resources:
  - targetgroupconfigurations
  verbs:
  - list
- apiGroups:
  - gateway.k8s.aws
  resources:
  - listenerruleconfigurations
  verbs:
  - list
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - list
- apiGroups:
  - cilium.io
  resources:
  - ciliumnetworkpolicies
  verbs:
  - list
- apiGroups:
  - policy.linkerd.io
  resources:
  - servers
  verbs:
  - list
- apiGroups:
  - security.istio.io
  resources:
  - peerauthentications
  verbs:
  - list
- apiGroups:
  - security.istio.io
  resources:
  - authorizationpolicies
  verbs:
  - list
  - watch
- apiGroups:
  - security.istio.io
  resources:
  - requestauthentications
  verbs:
  - list
  - watch
- apiGroups:
  - extensions.istio.io
  resources:
  - wasmplugins
  verbs:
  - list
  - watch
- apiGroups:
  - networking.istio.io
  resources:
  - envoyfilters
  verbs:
  - list
  - watch
- apiGroups:
  - agentgateway.dev
  resources:
  - agentgatewaypolicies
  verbs:
  - list
  - watch
- apiGroups:
  - networking.gke.io
  resources:
  - gcpbackendpolicies
  verbs:
  - list
  - watch
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - backendtlspolicies
  verbs:
  - list
  - watch
- apiGroups:
  - elbv2.k8s.aws
  resources:
  - targetgroupbindings
  verbs:
  - list
  - watch
- apiGroups:
  - tidegate.dev
  resources:
  - trafficroutings
  verbs:
  - get
  - list
  - watch
  - patch
- apiGroups:
  - tidegate.dev
  resources:
  - trafficroutings/status
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
  - watch
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - apps
  resources:
  - controllerrevisions
  verbs:
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  verbs:
  - get
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - list
  - watch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - configmaps
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  - daemonsets
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - batch
  resources:
  - jobs
  - cronjobs
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - argoproj.io
  resources:
  - rollouts
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - apps.kruise.io
  resources:
  - clonesets
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - apps.openshift.io
  resources:
  - deploymentconfigs
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - apps
  resources:
  - replicasets
  - controllerrevisions
  verbs:
  - list
  - patch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
  - delete
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  - services
  verbs:
  - list
- apiGroups:
  - batch
  resources:
  - cronjobs/status
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - configmaps
  - secrets
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - serviceaccounts
  verbs:
  - get
  - list
  - watch
  - delete
- apiGroups:
  - ''
  resources:
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - list
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - delete
- apiGroups:
  - batch
  resources:
  - cronjobs
  - jobs
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - daemonsets
  - statefulsets
  - deployments
  - controllerrevisions
  - replicasets
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidegate-view
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: user-roles
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts
  - rolloutpolicies
  - trafficroutings
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts/status
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidegate-edit
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: user-roles
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
rules:
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts
  - trafficroutings
  verbs:
  - create
  - update
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidegate-approver
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: user-roles
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
rules:
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - tidegate.dev
  resources:
  - rollouts/status
  verbs:
  - get
  - update
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  - daemonsets
  - controllerrevisions
  verbs:
  - get
  - list
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tidegate-webhook
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tidegate-webhook
subjects:
- kind: ServiceAccount
  name: tidegate-webhook
  namespace: tidegate-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tidegate-controller
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tidegate-controller
subjects:
- kind: ServiceAccount
  name: tidegate-controller
  namespace: tidegate-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tidegate-webhook
  namespace: tidegate-system
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: 0.1.0
rules:
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ''
  resourceNames:
  - tidegate-tls
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - ''
  resources:
  - podtemplates
  verbs:
  - create
- apiGroups:
  - ''
  resourceNames:
  - tidegate-reload-key
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tidegate-controller
  namespace: tidegate-system
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: 0.1.0
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - tidegate-controller
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - ''
  resourceNames:
  - tidegate-node-ports
  resources:
  - configmaps
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ''
  resourceNames:
  - tidegate-reload-key
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - update
  - delete
- apiGroups:
  - ''
  resourceNames:
  - tidegate-reload
  resources:
  - configmaps
  verbs:
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tidegate-webhook
  namespace: tidegate-system
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tidegate-webhook
subjects:
- kind: ServiceAccount
  name: tidegate-webhook
  namespace: tidegate-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tidegate-controller
  namespace: tidegate-system
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tidegate-controller
subjects:
- kind: ServiceAccount
  name: tidegate-controller
  namespace: tidegate-system
---
apiVersion: v1
kind: Service
metadata:
  name: tidegate
  namespace: tidegate-system
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: webhook
  ports:
  - name: https
    port: 443
    targetPort: https
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tidegate-webhook
  namespace: tidegate-system
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: tidegate
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/name: tidegate
    spec:
      serviceAccountName: tidegate-webhook
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: webhook
        image: localhost/tidegate:0.1.0
        imagePullPolicy: IfNotPresent
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 100m
            memory: 128Mi
        args:
        - webhook
        - --listen=:8443
        - --service=tidegate
        volumeMounts:
        - mountPath: /tmp
          name: tmp
        ports:
        - name: https
          containerPort: 8443
        - name: metrics
          containerPort: 9464
        readinessProbe:
          httpGet:
            path: /readyz
            port: https
            scheme: HTTPS
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 5
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          initialDelaySeconds: 30
          timeoutSeconds: 5
          failureThreshold: 6
      volumes:
      - emptyDir:
          sizeLimit: 16Mi
        name: tmp
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: tidegate
            app.kubernetes.io/component: webhook
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: tidegate
            app.kubernetes.io/component: webhook
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tidegate-controller
  namespace: tidegate-system
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 1
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: tidegate
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: tidegate
    spec:
      serviceAccountName: tidegate-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: controller
        image: localhost/tidegate:0.1.0
        imagePullPolicy: IfNotPresent
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 50m
            memory: 128Mi
        args:
        - controller
        volumeMounts:
        - mountPath: /tmp
          name: tmp
        ports:
        - name: metrics
          containerPort: 9464
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 5
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          initialDelaySeconds: 30
          timeoutSeconds: 5
          failureThreshold: 6
      volumes:
      - emptyDir:
          sizeLimit: 16Mi
        name: tmp
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: tidegate
            app.kubernetes.io/component: controller
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: tidegate
            app.kubernetes.io/component: controller
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tidegate-copies
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      operations:
      - CREATE
      - DELETE
      resources:
      - configmaps
      - secrets
      - serviceaccounts
  matchConditions:
  - name: by-tidegate-outside-its-namespace
    expression: '[''webhook'', ''controller'', ''uninstall''].exists(account, request.userInfo.username
      == ''system:serviceaccount:tidegate-system:tidegate-'' + account) && request.namespace
      != ''tidegate-system'''
  variables:
  - name: subject
    expression: 'request.operation == ''DELETE'' ? oldObject : object'
  validations:
  - expression: variables.subject.metadata.?labels.orValue({}).exists(key, key in
      ['tidegate.dev/snapshot-of', 'tidegate.dev/kept-for'])
    message: Tidegate may create and delete only its own copies
  - expression: dyn(variables.subject).?type.orValue('') != 'kubernetes.io/service-account-token'
    message: Tidegate may not create or delete a service account's token
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tidegate-copies
  labels:
    app.kubernetes.io/name: tidegate
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: tidegate-copies
  validationActions:
  - Deny
