# For Helm 3, which waits for neither a Rollout nor a held workload. Copy this into your chart's templates,
# and put in your Tidegate image. It serves written Rollouts and those of the label alike.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "{{ .Release.Name }}-wait"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "{{ .Release.Name }}-wait"
rules:
  - apiGroups: [tidegate.dev]
    resources: [rollouts]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "{{ .Release.Name }}-wait"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "{{ .Release.Name }}-wait"
subjects:
  - kind: ServiceAccount
    name: "{{ .Release.Name }}-wait"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: "{{ .Release.Name }}-wait"
  annotations:
    helm.sh/hook: post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # The command's own failure is final. A pod that is evicted meanwhile is replaced.
  backoffLimit: 0
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    spec:
      serviceAccountName: "{{ .Release.Name }}-wait"
      restartPolicy: Never
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: wait
          image: registry.example/tidegate:0.1.0
          args: [rollout, wait, "--helm-release={{ .Release.Name }}", --ignore-not-found]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
