# Generated from rules/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rollouts.tidegate.dev
spec:
  group: tidegate.dev
  scope: Namespaced
  names:
    kind: Rollout
    listKind: RolloutList
    plural: rollouts
    singular: rollout
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Status
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Canary_Step
      type: integer
      jsonPath: .status.currentStepIndex
    - name: Canary_State
      type: string
      jsonPath: .status.currentStepState
    - name: Traffic
      type: string
      jsonPath: .status.canaryTraffic
    - name: Last_Outcome
      type: string
      jsonPath: .status.lastOutcome
    - name: Message
      type: string
      jsonPath: .status.message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Holds each change to a workload's pods, and releases it in steps.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What to release, and how.
            type: object
            properties:
              workloadRef:
                description: Required. The Deployment, StatefulSet or DaemonSet.
                type: object
                properties:
                  apiVersion:
                    description: The object's API group and version, such as apps/v1.
                    type: string
                  kind:
                    description: The object's kind.
                    type: string
                  name:
                    description: The object's name, in the Rollout's namespace.
                    type: string
              strategy:
                description: Required. How a change is released.
                type: object
                properties:
                  paused:
                    description: Hold a release where it is.
                    type: boolean
                  canary:
                    description: Release in growing steps. Set this or blueGreen.
                    type: object
                    properties:
                      steps:
                        description: 'The steps of a release, in order: 1 to 50.'
                        type: array
                        items:
                          type: object
                          properties:
                            replicas:
                              description: 'Required. New pods: a count, or a share of the workload such as "20%",
                                rounded up.'
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                            traffic:
                              description: The share of requests for the new pods, such as "20%". Needs routing.
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                            matches:
                              description: Requests that fit any of these go to the new pods. Needs routing. At
                                most 16.
                              type: array
                              items:
                                type: object
                                properties:
                                  path:
                                    description: The request's path must match.
                                    type: object
                                    properties:
                                      type:
                                        description: Exact, PathPrefix (the default) or RegularExpression.
                                        type: string
                                        default: PathPrefix
                                      value:
                                        description: The path, or an RE2 expression. Defaults to /.
                                        type: string
                                        default: /
                                  method:
                                    description: The gRPC call must match. For a GRPCRoute.
                                    type: object
                                    properties:
                                      service:
                                        description: The gRPC service's full name. Leave it out for any.
                                        type: string
                                      method:
                                        description: The gRPC method's name. Leave it out for any.
                                        type: string
                                  headers:
                                    description: Headers that must all match. At most 16.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        type:
                                          description: Exact (the default) or RegularExpression.
                                          type: string
                                          default: Exact
                                        name:
                                          description: The name of the header or query parameter.
                                          type: string
                                        value:
                                          description: Its value, or an RE2 expression.
                                          type: string
                                  queryParams:
                                    description: Query parameters that must all match. At most 16.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        type:
                                          description: Exact (the default) or RegularExpression.
                                          type: string
                                          default: Exact
                                        name:
                                          description: The name of the header or query parameter.
                                          type: string
                                        value:
                                          description: Its value, or an RE2 expression.
                                          type: string
                            mirror:
                              description: The share of requests, such as "10%", to copy to the new pods. Writes
                                too.
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                            requestHeaderModifier:
                              description: Changes the headers of requests sent to the new pods.
                              type: object
                              properties:
                                set:
                                  description: Headers to overwrite.
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        description: The header's name.
                                        type: string
                                      value:
                                        description: The header's value.
                                        type: string
                                add:
                                  description: Headers to append to.
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        description: The header's name.
                                        type: string
                                      value:
                                        description: The header's value.
                                        type: string
                                remove:
                                  description: Names of headers to remove.
                                  type: array
                                  items:
                                    type: string
                            pause:
                              description: What ends the step. With no duration, the release waits for approval.
                              type: object
                              properties:
                                duration:
                                  description: Seconds to wait; 0 goes on at once. Leave it out to wait for approval.
                                  type: integer
                      trafficRoutings:
                        description: Where requests are split. At most one entry.
                        type: array
                        items:
                          type: object
                          properties:
                            service:
                              description: Required. The Service that selects the workload's pods.
                              type: string
                            gracePeriodSeconds:
                              description: Seconds that proxies get to follow each change. Defaults to 3.
                              type: integer
                              default: 3
                            ingress:
                              description: Route by an Ingress.
                              type: object
                              properties:
                                classType:
                                  description: nginx (the default), higress, mse, aliyun-alb, aws-alb, or one that
                                    has a script.
                                  type: string
                                name:
                                  description: The Ingress that sends requests to the Service.
                                  type: string
                            gateway:
                              description: Route by Gateway API.
                              type: object
                              properties:
                                httpRouteName:
                                  description: The HTTPRoute that sends requests to the Service.
                                  type: string
                                grpcRouteName:
                                  description: The GRPCRoute that sends calls to the Service.
                                  type: string
                            customNetworkRefs:
                              description: Route by Istio's or Traefik's kinds, further Gateway API routes, or scripted
                                kinds.
                              type: array
                              items:
                                type: object
                                properties:
                                  apiVersion:
                                    description: The object's API group and version, such as apps/v1.
                                    type: string
                                  kind:
                                    description: The object's kind.
                                    type: string
                                  name:
                                    description: The object's name, in the Rollout's namespace.
                                    type: string
                      sticky:
                        description: Keep each client on one side of a split, by a cookie. {} is enough.
                        type: object
                        properties:
                          cookieName:
                            description: Defaults to tidegate- and a digest of the Service's name.
                            type: string
                          maxAgeSeconds:
                            description: The cookie's lifetime. Defaults to 14400.
                            type: integer
                            default: 14400
                          domain:
                            description: The cookie's Domain, for an app on several hosts.
                            type: string
                          sameSite:
                            description: 'The cookie''s SameSite: Strict, Lax or None.'
                            type: string
                          secure:
                            description: Send the cookie over HTTPS only.
                            type: boolean
                      failureThreshold:
                        description: 'How many of a step''s new pods may stay unready: a count or a percentage.'
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      trafficRoutingRef:
                        description: A standalone TrafficRouting, which other Rollouts may name too.
                        type: string
                      disableGenerateCanaryService:
                        description: Make no canary Service, and split by Istio subsets of the stable one.
                        type: boolean
                      enableExtraWorkloadForCanary:
                        description: Run the new pods in a Deployment of their own. Tidegate always does; false
                          warns.
                        type: boolean
                      patchPodTemplateMetadata:
                        description: Labels and annotations for the canary pods alone.
                        type: object
                        properties:
                          labels:
                            description: Labels to set on the canary pods.
                            type: object
                            additionalProperties:
                              type: string
                          annotations:
                            description: Annotations to set on the canary pods.
                            type: object
                            additionalProperties:
                              type: string
                  blueGreen:
                    description: Switch all traffic to the new pods before the old ones are replaced.
                    type: object
                    properties:
                      steps:
                        description: 'The steps of a release, in order: 1 to 50.'
                        type: array
                        items:
                          type: object
                          properties:
                            replicas:
                              description: 'Required. New pods: a count, or a share of the workload such as "20%",
                                rounded up.'
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                            traffic:
                              description: The share of requests for the new pods, such as "20%". Needs routing.
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                            matches:
                              description: Requests that fit any of these go to the new pods. Needs routing. At
                                most 16.
                              type: array
                              items:
                                type: object
                                properties:
                                  path:
                                    description: The request's path must match.
                                    type: object
                                    properties:
                                      type:
                                        description: Exact, PathPrefix (the default) or RegularExpression.
                                        type: string
                                        default: PathPrefix
                                      value:
                                        description: The path, or an RE2 expression. Defaults to /.
                                        type: string
                                        default: /
                                  method:
                                    description: The gRPC call must match. For a GRPCRoute.
                                    type: object
                                    properties:
                                      service:
                                        description: The gRPC service's full name. Leave it out for any.
                                        type: string
                                      method:
                                        description: The gRPC method's name. Leave it out for any.
                                        type: string
                                  headers:
                                    description: Headers that must all match. At most 16.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        type:
                                          description: Exact (the default) or RegularExpression.
                                          type: string
                                          default: Exact
                                        name:
                                          description: The name of the header or query parameter.
                                          type: string
                                        value:
                                          description: Its value, or an RE2 expression.
                                          type: string
                                  queryParams:
                                    description: Query parameters that must all match. At most 16.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        type:
                                          description: Exact (the default) or RegularExpression.
                                          type: string
                                          default: Exact
                                        name:
                                          description: The name of the header or query parameter.
                                          type: string
                                        value:
                                          description: Its value, or an RE2 expression.
                                          type: string
                            mirror:
                              description: The share of requests, such as "10%", to copy to the new pods. Writes
                                too.
                              anyOf:
                              - type: integer
                              - type: string
                              x-kubernetes-int-or-string: true
                            requestHeaderModifier:
                              description: Changes the headers of requests sent to the new pods.
                              type: object
                              properties:
                                set:
                                  description: Headers to overwrite.
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        description: The header's name.
                                        type: string
                                      value:
                                        description: The header's value.
                                        type: string
                                add:
                                  description: Headers to append to.
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name:
                                        description: The header's name.
                                        type: string
                                      value:
                                        description: The header's value.
                                        type: string
                                remove:
                                  description: Names of headers to remove.
                                  type: array
                                  items:
                                    type: string
                            pause:
                              description: What ends the step. With no duration, the release waits for approval.
                              type: object
                              properties:
                                duration:
                                  description: Seconds to wait; 0 goes on at once. Leave it out to wait for approval.
                                  type: integer
                      trafficRoutings:
                        description: Where requests are split. At most one entry.
                        type: array
                        items:
                          type: object
                          properties:
                            service:
                              description: Required. The Service that selects the workload's pods.
                              type: string
                            gracePeriodSeconds:
                              description: Seconds that proxies get to follow each change. Defaults to 3.
                              type: integer
                              default: 3
                            ingress:
                              description: Route by an Ingress.
                              type: object
                              properties:
                                classType:
                                  description: nginx (the default), higress, mse, aliyun-alb, aws-alb, or one that
                                    has a script.
                                  type: string
                                name:
                                  description: The Ingress that sends requests to the Service.
                                  type: string
                            gateway:
                              description: Route by Gateway API.
                              type: object
                              properties:
                                httpRouteName:
                                  description: The HTTPRoute that sends requests to the Service.
                                  type: string
                                grpcRouteName:
                                  description: The GRPCRoute that sends calls to the Service.
                                  type: string
                            customNetworkRefs:
                              description: Route by Istio's or Traefik's kinds, further Gateway API routes, or scripted
                                kinds.
                              type: array
                              items:
                                type: object
                                properties:
                                  apiVersion:
                                    description: The object's API group and version, such as apps/v1.
                                    type: string
                                  kind:
                                    description: The object's kind.
                                    type: string
                                  name:
                                    description: The object's name, in the Rollout's namespace.
                                    type: string
                      sticky:
                        description: Keep each client on one side of a split, by a cookie. {} is enough.
                        type: object
                        properties:
                          cookieName:
                            description: Defaults to tidegate- and a digest of the Service's name.
                            type: string
                          maxAgeSeconds:
                            description: The cookie's lifetime. Defaults to 14400.
                            type: integer
                            default: 14400
                          domain:
                            description: The cookie's Domain, for an app on several hosts.
                            type: string
                          sameSite:
                            description: 'The cookie''s SameSite: Strict, Lax or None.'
                            type: string
                          secure:
                            description: Send the cookie over HTTPS only.
                            type: boolean
                      failureThreshold:
                        description: 'How many of a step''s new pods may stay unready: a count or a percentage.'
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      trafficRoutingRef:
                        description: A standalone TrafficRouting, which other Rollouts may name too.
                        type: string
                      disableGenerateCanaryService:
                        description: Make no canary Service, and split by Istio subsets of the stable one.
                        type: boolean
              policy:
                description: A RolloutPolicy, from which it takes whatever it leaves out.
                type: string
              group:
                description: Rollouts with the same group that change together are promoted or aborted together.
                type: string
              after:
                description: Rollouts whose releases end before this one starts. At most 20.
                type: array
                items:
                  type: string
              replace:
                description: 'Run no canary: replace a Deployment''s pods, judge them, and put the old ones back
                  if they fail.'
                type: boolean
              disabled:
                description: End any release and stop holding changes.
                type: boolean
              progressDeadlineSeconds:
                description: Abort if a step's pods are not ready within this time. Defaults to 600.
                type: integer
              analysis:
                description: Checks that abort a bad release. {} judges by the pods alone.
                type: object
                properties:
                  interval:
                    description: The time between measurements. Defaults to 30s.
                    type: string
                  checks:
                    description: Checks beside that of the pods. At most 10.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: Required. The check's name in the status.
                          type: string
                        source:
                          description: The metric source to ask. Defaults to "default", or "datadog".
                          type: string
                        compare:
                          description: Fail if the canary does worse than stable.
                          type: object
                          properties:
                            preset:
                              description: A proxy's counters, such as auto-errors or traefik-errors.
                              type: string
                            slowerThan:
                              description: 'For a -slow preset: the histogram''s bucket past which a request is
                                bad.'
                              type: string
                            bad:
                              description: 'Instead of a preset: PromQL for a counter of bad requests.'
                              type: string
                            total:
                              description: 'With bad: PromQL for the counter of all requests.'
                              type: string
                            minRequests:
                              description: Requests that the canary must serve before a step passes. Defaults to
                                100.
                              type: integer
                              default: 100
                        query:
                          description: PromQL whose every value must be within min and max.
                          type: string
                        datadog:
                          description: The same, asked of Datadog.
                          type: object
                          properties:
                            query:
                              description: Metrics and arithmetic, as in a monitor.
                              type: string
                            window:
                              description: The time that one value covers. Defaults to 1m.
                              type: string
                            delay:
                              description: How long ago the window ends, for late points. Defaults to 1m.
                              type: string
                            aggregator:
                              description: What reduces each metric's window. Defaults to sum for counts, percentile
                                or avg.
                              type: string
                        min:
                          description: The least value that passes.
                          type: number
                        max:
                          description: The greatest value that passes.
                          type: number
                        failureLimit:
                          description: Failed measurements of a query, datadog or web check that are tolerated.
                          type: integer
                        job:
                          description: A Job that must succeed before any traffic.
                          type: object
                          properties:
                            cronJob:
                              description: 'A CronJob in this namespace, labelled tidegate.dev/check: "true".'
                              type: string
                        web:
                          description: An HTTP endpoint that must answer 2xx.
                          type: object
                          properties:
                            source:
                              description: A source that the operator has named.
                              type: string
                            path:
                              description: The path to GET, below the source's URL.
                              type: string
                        probe:
                          description: Send requests to new and stable pods, and compare.
                          type: object
                          properties:
                            path:
                              description: The path to GET. The workload's tidegate.dev/probe wins.
                              type: string
                            port:
                              description: The pods' port. Defaults to their HTTP port.
                              type: integer
                        interval:
                          description: The time between its measurements. Defaults to the analysis's.
                          type: string
                  noTrafficTimeout:
                    description: 'From a step''s start: how long it waits for enough requests. Defaults to for ever.'
                    type: string
                  noMetricsTimeout:
                    description: How long steps wait for counters or probes that cannot be read. Defaults to for
                      ever.
                    type: string
                  watchAfterPromotion:
                    description: How long the checks go on after the promotion, and can undo it. Defaults to 0s.
                    type: string
              rollbackWindow:
                description: Release a return to a recent stable revision at once.
                type: object
                properties:
                  revisions:
                    description: 'How many earlier stable revisions are returned to with no steps: 0 to 10. Defaults
                      to 3.'
                    type: integer
                    default: 3
              undoOnPersistentData:
                description: Undo a failed release even after its new image has run on a persistent volume.
                type: boolean
          status:
            description: Where the release stands.
            default:
              observedGeneration: -1
            type: object
            properties:
              formatVersion:
                description: The version of this status's layout.
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                type: integer
              phase:
                description: Initial, Healthy, Progressing, Terminating, Disabling or Disabled.
                type: string
              message:
                description: What the Rollout is doing or waiting for.
                type: string
              currentStepIndex:
                description: The current step, counted from 1.
                type: integer
              currentStepState:
                description: The state of the current step.
                type: string
              conditions:
                description: For kubectl wait, and for alerts.
                type: array
                items:
                  type: object
                  properties:
                    type:
                      description: Ready, Reconciling, Stalled, Progressing, Succeeded, Blocked or Terminating.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    lastUpdateTime:
                      description: When anything here changed.
                      type: string
                      format: date-time
                    lastTransitionTime:
                      description: When the status changed.
                      type: string
                      format: date-time
              canaryStatus:
                description: The latest canary release.
                type: object
                properties:
                  observedWorkloadGeneration:
                    description: The Deployment's generation.
                    type: integer
                  observedRolloutID:
                    description: The revision being released.
                    type: string
                  rolloutHash:
                    description: A digest of the steps.
                    type: string
                  stableRevision:
                    description: The pod-template-hash of the stable pods.
                    type: string
                  podTemplateHash:
                    description: The pod-template-hash of the new pods.
                    type: string
                  currentStepIndex:
                    description: The current step, counted from 1.
                    type: integer
                  nextStepIndex:
                    description: The step after this one, or -1. Write another step's number to jump there.
                    type: integer
                  currentStepState:
                    description: BeforeStepUpgrade, StepUpgrade, StepTrafficRouting, StepPaused, StepReady or Completed.
                      Write StepReady over StepPaused to approve the step.
                    type: string
                  finalisingStep:
                    description: How far a promotion or an abort has come.
                    type: string
                  message:
                    description: What the release is doing.
                    type: string
                  lastUpdateTime:
                    description: When the step or its state changed.
                    type: string
                    format: date-time
                  canaryRevision:
                    description: A digest of the pod template being released.
                    type: string
                  canaryReplicas:
                    description: How many new pods there are.
                    type: integer
                  canaryReadyReplicas:
                    description: How many of them are ready.
                    type: integer
              blueGreenStatus:
                description: The latest blue-green release.
                type: object
                properties:
                  observedWorkloadGeneration:
                    description: The Deployment's generation.
                    type: integer
                  observedRolloutID:
                    description: The revision being released.
                    type: string
                  rolloutHash:
                    description: A digest of the steps.
                    type: string
                  stableRevision:
                    description: The pod-template-hash of the stable pods.
                    type: string
                  podTemplateHash:
                    description: The pod-template-hash of the new pods.
                    type: string
                  currentStepIndex:
                    description: The current step, counted from 1.
                    type: integer
                  nextStepIndex:
                    description: The step after this one, or -1. Write another step's number to jump there.
                    type: integer
                  currentStepState:
                    description: BeforeStepUpgrade, StepUpgrade, StepTrafficRouting, StepPaused, StepReady or Completed.
                      Write StepReady over StepPaused to approve the step.
                    type: string
                  finalisingStep:
                    description: How far a promotion or an abort has come.
                    type: string
                  message:
                    description: What the release is doing.
                    type: string
                  lastUpdateTime:
                    description: When the step or its state changed.
                    type: string
                    format: date-time
                  updatedRevision:
                    description: A digest of the pod template being released.
                    type: string
                  updatedReplicas:
                    description: How many new pods there are.
                    type: integer
                  updatedReadyReplicas:
                    description: How many of them are ready.
                    type: integer
              abortedRevision:
                description: A revision that is not to be released. Set by an abort; cleared by a retry.
                type: string
              abortedTemplate:
                description: A digest of that revision's template, without the reload hash.
                type: string
              abortedImages:
                description: The last 20 images that a person aborted. Cleared by a retry.
                type: array
                items:
                  type: string
              undoTemplate:
                description: The template that an undo returned to. The abort holds while it is stable.
                type: string
              templateRestored:
                description: An abort has put the stable template in the place of the applied one.
                type: boolean
              olderThanData:
                description: The stable revision, once a new image has run on its persistent volume.
                type: string
              promoteRevision:
                description: A revision that is to be promoted with no further steps.
                type: string
              restart:
                description: Set to have the pods replaced, with no release.
                type: object
                properties:
                  startTime:
                    description: Pods made before this are replaced. The controller fills it in.
                    type: string
                    format: date-time
              pending:
                description: A change that was admitted, and that the controller has yet to see.
                type: object
                properties:
                  replaces:
                    description: The Deployment's revision before the change.
                    type: string
                  time:
                    description: When the change was admitted.
                    type: string
                    format: date-time
              failedUpgrade:
                description: A Helm upgrade that failed, whose change is not to be promoted.
                type: object
                properties:
                  name:
                    description: The Helm release and its revision.
                    type: string
                  startTime:
                    description: When Helm began the upgrade.
                    type: string
                    format: date-time
                  time:
                    description: When Helm gave it up.
                    type: string
                    format: date-time
                  revision:
                    description: The revision whose release that ended.
                    type: string
                  retry:
                    description: Helm has begun another upgrade.
                    type: boolean
              reverts:
                description: Waiting changes that a Helm chart has taken back.
                type: array
                items:
                  type: object
                  properties:
                    kind:
                      description: Service, or a kind of route.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    time:
                      description: When Helm began to apply the chart.
                      type: string
                      format: date-time
              losses:
                description: What the stable pods lost along with the held template.
                type: array
                items:
                  type: object
                  properties:
                    message:
                      description: What was taken.
                      type: string
                    time:
                      description: When.
                      type: string
                      format: date-time
                    replicas:
                      description: For a cut of replicas, how many there were.
                      type: integer
              moves:
                description: The last move of each Service, so that going back can undo it.
                type: array
                items:
                  type: object
                  properties:
                    service:
                      description: The Service's name.
                      type: string
                    revision:
                      description: The revision that was stable before.
                      type: string
                    before:
                      description: The selector and target ports for that revision, as JSON.
                      type: string
                    after:
                      description: Those that the Service was given.
                      type: string
              canaryTraffic:
                description: The requests that go to the new pods.
                type: string
              lastOutcome:
                description: How the last release ended.
                type: string
              history:
                description: The last 20 releases, oldest first.
                type: array
                items:
                  type: object
                  properties:
                    revision:
                      description: A digest of the pod template.
                      type: string
                    images:
                      description: The images that the stable pods did not have.
                      type: array
                      items:
                        type: string
                    sources:
                      description: The ConfigMaps and Secrets that had changed.
                      type: array
                      items:
                        type: string
                    fields:
                      description: The other fields of the pod template that had changed.
                      type: array
                      items:
                        type: string
                    outcome:
                      description: Promoted, or why not. Empty while the release is open.
                      type: string
                    message:
                      description: The outcome, in a sentence.
                      type: string
                    startTime:
                      description: When the release began.
                      type: string
                      format: date-time
                    endTime:
                      description: When it ended.
                      type: string
                      format: date-time
              actions:
                description: The last 100 requests by people. Only the webhook writes it.
                type: array
                items:
                  type: object
                  properties:
                    verb:
                      description: approve, jump, abort, retry, promote, undo or restart.
                      type: string
                    user:
                      description: Who asked, as the API server authenticated them.
                      type: string
                    time:
                      description: When.
                      type: string
                      format: date-time
                    revision:
                      description: The revision that it concerned.
                      type: string
                    step:
                      description: The step at which the release stood.
                      type: integer
                    overrode:
                      description: The checks that had not passed.
                      type: array
                      items:
                        type: string
              applies:
                description: Who wrote the workload's last 30 templates. Only the webhook writes it.
                type: array
                items:
                  type: object
                  properties:
                    revision:
                      description: A digest of the pod template that was applied.
                      type: string
                    user:
                      description: Who applied it, as the API server authenticated them.
                      type: string
                    time:
                      description: When.
                      type: string
                      format: date-time
              analysis:
                description: What the checks found in the latest release that had any.
                type: object
                properties:
                  formatVersion:
                    description: The version of this field's layout.
                    type: integer
                  revision:
                    description: The revision that is judged.
                    type: string
                  releaseStartTime:
                    description: When its release began.
                    type: string
                    format: date-time
                  previousTime:
                    description: When the canary of the release before was last measured.
                    type: string
                    format: date-time
                  checks:
                    description: Each check's verdict and evidence.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The check's name.
                          type: string
                        kind:
                          description: pods, compare, query, datadog, job, web or probe.
                          type: string
                        digest:
                          description: A digest of the check. An edited check starts afresh.
                          type: string
                        verdict:
                          description: Passing, Pending, NoData, SourceUnavailable, Skipped or Failed.
                          type: string
                        message:
                          description: The figures, or what is missing.
                          type: string
                        time:
                          description: When it was last measured.
                          type: string
                          format: date-time
                        startTime:
                          description: When there was first a canary to measure.
                          type: string
                          format: date-time
                        lacks:
                          description: Requests or Metrics, if nothing else can hold a step.
                          type: string
                        lackStartTime:
                          description: Since when.
                          type: string
                          format: date-time
                        failures:
                          description: Failed measurements of a query, datadog or web check.
                          type: integer
                        job:
                          description: The Job that was created.
                          type: string
                        comparison:
                          description: The state of a compare or probe check.
                          type: object
                          properties:
                            evidence:
                              description: The sequential test.
                              type: object
                              properties:
                                intervals:
                                  description: The intervals that have been weighed.
                                  type: integer
                                wealth:
                                  description: The evidence for 2, 4, 8 and 32 times as bad.
                                  type: array
                                  items:
                                    type: number
                                calm:
                                  description: Intervals in a row in which the evidence did not rise.
                                  type: integer
                            counters:
                              description: Where the next interval begins.
                              type: object
                              properties:
                                queries:
                                  description: A digest of the queries that were read.
                                  type: string
                                time:
                                  description: When they were read.
                                  type: string
                                  format: date-time
                                canary:
                                  description: The canary's counters.
                                  type: object
                                  properties:
                                    bad:
                                      description: Bad requests.
                                      type: number
                                    total:
                                      description: All requests.
                                      type: number
                                stable:
                                  description: Stable's counters.
                                  type: object
                                  properties:
                                    bad:
                                      description: Bad requests.
                                      type: number
                                    total:
                                      description: All requests.
                                      type: number
                            canary:
                              description: What the canary has served.
                              type: object
                              properties:
                                bad:
                                  description: Bad requests.
                                  type: number
                                total:
                                  description: All requests.
                                  type: number
                            mixedIn:
                              description: Stable's estimated part of that, where counters hold both.
                              type: number
                            stable:
                              description: What stable served beside it.
                              type: object
                              properties:
                                bad:
                                  description: Bad requests.
                                  type: number
                                total:
                                  description: All requests.
                                  type: number
                            earlier:
                              description: Stable's counters as the release began.
                              type: object
                              properties:
                                bad:
                                  description: Bad requests.
                                  type: number
                                total:
                                  description: All requests.
                                  type: number
                            quiet:
                              description: The counters when the canary's last changed.
                              type: object
                              properties:
                                queries:
                                  description: A digest of the queries that were read.
                                  type: string
                                time:
                                  description: When they were read.
                                  type: string
                                  format: date-time
                                canary:
                                  description: The canary's counters.
                                  type: object
                                  properties:
                                    bad:
                                      description: Bad requests.
                                      type: number
                                    total:
                                      description: All requests.
                                      type: number
                                stable:
                                  description: Stable's counters.
                                  type: object
                                  properties:
                                    bad:
                                      description: Bad requests.
                                      type: number
                                    total:
                                      description: All requests.
                                      type: number
                            proxy:
                              description: The proxy that counts the requests.
                              type: string
                            scraped:
                              description: Its own endpoints are read, and not Prometheus.
                              type: boolean
                        pods:
                          description: The state of the pods check.
                          type: object
                          properties:
                            readiness:
                              description: The new pods that have been ready.
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    description: The pod.
                                    type: string
                                  readySince:
                                    description: When it became ready. Empty while it is not.
                                    type: string
                                  losses:
                                    description: When it last lost readiness.
                                    type: array
                                    items:
                                      type: string
                                      format: date-time
                            stableCrashing:
                              description: The share of stable pods that crashed lately.
                              type: number
                            stableUnready:
                              description: The share that lost readiness lately.
                              type: number
                            stableReadiness:
                              description: The stable pods that did so.
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    description: The pod.
                                    type: string
                                  readySince:
                                    description: When it became ready. Empty while it is not.
                                    type: string
                                  losses:
                                    description: When it last lost readiness.
                                    type: array
                                    items:
                                      type: string
                                      format: date-time
                            stableTroubles:
                              description: What excuses the same trouble in the new pods.
                              type: array
                              items:
                                type: object
                                properties:
                                  kind:
                                    description: 'Such as: web was OOM-killed.'
                                    type: string
                                  perPod:
                                    description: How often it came, divided by the number of pods.
                                    type: number
                                  time:
                                    description: When it last came.
                                    type: string
                                    format: date-time
                            suspectTime:
                              description: Since when a new pod is in trouble.
                              type: string
                              format: date-time
                        samples:
                          description: The last 30 values, oldest first.
                          type: array
                          items:
                            type: object
                            properties:
                              time:
                                description: When it was measured.
                                type: string
                                format: date-time
                              canary:
                                description: The share of bad requests or troubled pods, a query's value, or an
                                  HTTP status.
                                type: number
                              stable:
                                description: The same for stable, where it has one.
                                type: number
                  overrides:
                    description: Approvals that went past a check's hold.
                    type: array
                    items:
                      type: object
                      properties:
                        step:
                          description: The step that was approved.
                          type: integer
                        time:
                          description: When it passed.
                          type: string
                          format: date-time
                        message:
                          description: What the checks were waiting for.
                          type: string
              watch:
                description: A promoted release whose checks go on. Do not edit it.
                type: object
                properties:
                  release:
                    description: The release as it closed.
                    type: object
                    properties:
                      target:
                        description: The objects that this release touches.
                        type: object
                        properties:
                          deployment:
                            description: The workload's name, whatever its kind.
                            type: string
                          kind:
                            description: The workload's kind. Left out for a Deployment.
                            type: string
                          routing:
                            description: The Service and its routes.
                            type: object
                            properties:
                              service:
                                description: Required. The Service that selects the workload's pods.
                                type: string
                              gracePeriodSeconds:
                                description: Seconds that proxies get to follow each change. Defaults to 3.
                                type: integer
                              ingress:
                                description: Route by an Ingress.
                                type: object
                                properties:
                                  classType:
                                    description: nginx (the default), higress, mse, aliyun-alb, aws-alb, or one
                                      that has a script.
                                    type: string
                                  name:
                                    description: The Ingress that sends requests to the Service.
                                    type: string
                              gateway:
                                description: Route by Gateway API.
                                type: object
                                properties:
                                  httpRouteName:
                                    description: The HTTPRoute that sends requests to the Service.
                                    type: string
                                  grpcRouteName:
                                    description: The GRPCRoute that sends calls to the Service.
                                    type: string
                              customNetworkRefs:
                                description: Route by Istio's or Traefik's kinds, further Gateway API routes, or
                                  scripted kinds.
                                type: array
                                items:
                                  type: object
                                  properties:
                                    apiVersion:
                                      description: The object's API group and version, such as apps/v1.
                                      type: string
                                    kind:
                                      description: The object's kind.
                                      type: string
                                    name:
                                      description: The object's name, in the Rollout's namespace.
                                      type: string
                          subsets:
                            description: 'Istio subsets split the traffic: no pin, no Service.'
                            type: boolean
                          blueGreen:
                            description: The release is blue-green.
                            type: boolean
                      workloadUid:
                        description: The Deployment's UID when the release began.
                        type: string
                      revision:
                        description: A digest of the pod template being released.
                        type: string
                      template:
                        description: The same digest, without the reload hash.
                        type: string
                      formerRevision:
                        description: The revision as an earlier Tidegate named it, if otherwise.
                        type: string
                      sharedRouting:
                        description: The standalone TrafficRouting that it shares.
                        type: string
                      pods:
                        description: 'How the new pods are run: Beside, Replaced or InPlace.'
                        type: string
                      direct:
                        description: The release has no canary and no steps.
                        type: boolean
                      unchecked:
                        description: It was promoted fully, so no check judges it.
                        type: boolean
                      stableRevision:
                        description: The pod-template-hash of the stable pods.
                        type: string
                      stepIndex:
                        description: The current step, counted from 1.
                        type: integer
                      step:
                        description: That step, as it was when it began.
                        type: object
                        properties:
                          replicas:
                            description: 'Required. New pods: a count, or a share of the workload such as "20%",
                              rounded up.'
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          traffic:
                            description: The share of requests for the new pods, such as "20%". Needs routing.
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          matches:
                            description: Requests that fit any of these go to the new pods. Needs routing. At most
                              16.
                            type: array
                            items:
                              type: object
                              properties:
                                path:
                                  description: The request's path must match.
                                  type: object
                                  properties:
                                    type:
                                      description: Exact, PathPrefix (the default) or RegularExpression.
                                      type: string
                                    value:
                                      description: The path, or an RE2 expression. Defaults to /.
                                      type: string
                                method:
                                  description: The gRPC call must match. For a GRPCRoute.
                                  type: object
                                  properties:
                                    service:
                                      description: The gRPC service's full name. Leave it out for any.
                                      type: string
                                    method:
                                      description: The gRPC method's name. Leave it out for any.
                                      type: string
                                headers:
                                  description: Headers that must all match. At most 16.
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      type:
                                        description: Exact (the default) or RegularExpression.
                                        type: string
                                      name:
                                        description: The name of the header or query parameter.
                                        type: string
                                      value:
                                        description: Its value, or an RE2 expression.
                                        type: string
                                queryParams:
                                  description: Query parameters that must all match. At most 16.
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      type:
                                        description: Exact (the default) or RegularExpression.
                                        type: string
                                      name:
                                        description: The name of the header or query parameter.
                                        type: string
                                      value:
                                        description: Its value, or an RE2 expression.
                                        type: string
                          mirror:
                            description: The share of requests, such as "10%", to copy to the new pods. Writes too.
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          requestHeaderModifier:
                            description: Changes the headers of requests sent to the new pods.
                            type: object
                            properties:
                              set:
                                description: Headers to overwrite.
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      description: The header's name.
                                      type: string
                                    value:
                                      description: The header's value.
                                      type: string
                              add:
                                description: Headers to append to.
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      description: The header's name.
                                      type: string
                                    value:
                                      description: The header's value.
                                      type: string
                              remove:
                                description: Names of headers to remove.
                                type: array
                                items:
                                  type: string
                          pause:
                            description: What ends the step. With no duration, the release waits for approval.
                            type: object
                            properties:
                              duration:
                                description: Seconds to wait; 0 goes on at once. Leave it out to wait for approval.
                                type: integer
                      approved:
                        description: The current step is approved.
                        type: boolean
                      task:
                        description: What the engine is working on.
                        type: string
                      ending:
                        description: Why the release ends without a promotion.
                        type: string
                      endingDetail:
                        description: The facts behind that ending.
                        type: string
                      pinned:
                        description: The Service is to select the stable pods alone.
                        type: boolean
                      routed:
                        description: The traffic that the routes are to carry out.
                        type: object
                        properties:
                          replicas:
                            description: 'Required. New pods: a count, or a share of the workload such as "20%",
                              rounded up.'
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          traffic:
                            description: The share of requests for the new pods, such as "20%". Needs routing.
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          matches:
                            description: Requests that fit any of these go to the new pods. Needs routing. At most
                              16.
                            type: array
                            items:
                              type: object
                              properties:
                                path:
                                  description: The request's path must match.
                                  type: object
                                  properties:
                                    type:
                                      description: Exact, PathPrefix (the default) or RegularExpression.
                                      type: string
                                    value:
                                      description: The path, or an RE2 expression. Defaults to /.
                                      type: string
                                method:
                                  description: The gRPC call must match. For a GRPCRoute.
                                  type: object
                                  properties:
                                    service:
                                      description: The gRPC service's full name. Leave it out for any.
                                      type: string
                                    method:
                                      description: The gRPC method's name. Leave it out for any.
                                      type: string
                                headers:
                                  description: Headers that must all match. At most 16.
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      type:
                                        description: Exact (the default) or RegularExpression.
                                        type: string
                                      name:
                                        description: The name of the header or query parameter.
                                        type: string
                                      value:
                                        description: Its value, or an RE2 expression.
                                        type: string
                                queryParams:
                                  description: Query parameters that must all match. At most 16.
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      type:
                                        description: Exact (the default) or RegularExpression.
                                        type: string
                                      name:
                                        description: The name of the header or query parameter.
                                        type: string
                                      value:
                                        description: Its value, or an RE2 expression.
                                        type: string
                          mirror:
                            description: The share of requests, such as "10%", to copy to the new pods. Writes too.
                            anyOf:
                            - type: integer
                            - type: string
                            x-kubernetes-int-or-string: true
                          requestHeaderModifier:
                            description: Changes the headers of requests sent to the new pods.
                            type: object
                            properties:
                              set:
                                description: Headers to overwrite.
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      description: The header's name.
                                      type: string
                                    value:
                                      description: The header's value.
                                      type: string
                              add:
                                description: Headers to append to.
                                type: array
                                items:
                                  type: object
                                  properties:
                                    name:
                                      description: The header's name.
                                      type: string
                                    value:
                                      description: The header's value.
                                      type: string
                              remove:
                                description: Names of headers to remove.
                                type: array
                                items:
                                  type: string
                          pause:
                            description: What ends the step. With no duration, the release waits for approval.
                            type: object
                            properties:
                              duration:
                                description: Seconds to wait; 0 goes on at once. Leave it out to wait for approval.
                                type: integer
                      cookie:
                        description: What keeps clients on their side of that split.
                        type: object
                        properties:
                          settings:
                            description: The spec's, with the name filled in.
                            type: object
                            properties:
                              cookieName:
                                description: Defaults to tidegate- and a digest of the Service's name.
                                type: string
                              maxAgeSeconds:
                                description: The cookie's lifetime. Defaults to 14400.
                                type: integer
                              domain:
                                description: The cookie's Domain, for an app on several hosts.
                                type: string
                              sameSite:
                                description: 'The cookie''s SameSite: Strict, Lax or None.'
                                type: string
                              secure:
                                description: Send the cookie over HTTPS only.
                                type: boolean
                          series:
                            description: Part of each value. A cookie of another series does not count.
                            type: string
                          weights:
                            description: The rising weights that the series has had, the present one last.
                            type: array
                            items:
                              type: integer
                      unsettled:
                        description: Proxies may not have followed the last change.
                        type: boolean
                      routeFaults:
                        description: What gateways reported before the split.
                        type: array
                        items:
                          type: string
                      keptStage:
                        description: Its stage in a TrafficRouting until stable pods are ready.
                        type: string
                      mostPods:
                        description: How many new pods fit, in stable pods' places too.
                        type: integer
                      needsRoom:
                        description: The canary is to go before the roll ends.
                        type: boolean
                      draining:
                        description: The UIDs of pods that leave their Services before they stop.
                        type: array
                        items:
                          type: string
                      drainStartTime:
                        description: Since when they have been out.
                        type: string
                        format: date-time
                      refusal:
                        description: The split that a gateway refused.
                        type: object
                        properties:
                          fault:
                            description: The route, the gateway and the condition.
                            type: string
                          message:
                            description: What the gateway said.
                            type: string
                          attempt:
                            description: A digest of the step and the routes that were tried.
                            type: string
                      halt:
                        description: A failure on persistent data, which waits for a person.
                        type: object
                        properties:
                          cause:
                            description: The failure.
                            type: string
                          retry:
                            description: Set to have the release judged afresh.
                            type: boolean
                      together:
                        description: The releases that it switches and fails with.
                        type: object
                        properties:
                          rollouts:
                            description: The other Rollouts.
                            type: array
                            items:
                              type: string
                          sources:
                            description: The Secrets that they share, and that have changed.
                            type: array
                            items:
                              type: string
                          switching:
                            description: Some still have old pods, so no request is judged yet.
                            type: boolean
                      sizing:
                        description: The workload's size under an autoscaler.
                        type: object
                        properties:
                          replicas:
                            description: The size that a step's percentage is taken of.
                            type: integer
                          peak:
                            description: The Deployment's largest size since that was its own.
                            type: integer
                          steadyTime:
                            description: Since when the canary's pods and traffic have not changed.
                            type: string
                            format: date-time
                      startTime:
                        description: When it was opened.
                        type: string
                        format: date-time
                      taskStartTime:
                        description: When the task began.
                        type: string
                        format: date-time
                      waitStartTime:
                        description: Since when the engine has waited for the cluster.
                        type: string
                        format: date-time
                      graceStartTime:
                        description: When the grace period began.
                        type: string
                        format: date-time
                      unreadyStartTime:
                        description: Since when too few canary pods have been ready.
                        type: string
                        format: date-time
                  endTime:
                    description: When its checks stop. Empty if it only waits for other releases.
                    type: string
                    format: date-time
                  olderThanData:
                    description: The status's olderThanData at that time.
                    type: string
              group:
                description: The change, as the Rollouts that are bound to it see it. Do not edit it.
                type: object
                properties:
                  revision:
                    description: The change. Empty until its config is in the template.
                    type: string
                  sources:
                    description: Keyed digests of the config that it changes.
                    type: object
                    additionalProperties:
                      type: string
                  partners:
                    description: The Rollouts that take a shared Secret with it.
                    type: array
                    items:
                      type: string
                  configOnly:
                    description: It changes nothing else.
                    type: boolean
                  passed:
                    description: It has passed its last step.
                    type: boolean
                  aside:
                    description: Its workload is scaled to 0, so nobody waits for it.
                    type: boolean
                  retried:
                    description: It is tried again, whatever others have rejected.
                    type: boolean
                  culprit:
                    description: The Rollout whose failure it has followed.
                    type: string
                  cause:
                    description: That failure, in a sentence.
                    type: string
                  blamed:
                    description: Its sources whose content that failure rejected.
                    type: array
                    items:
                      type: string
                  startTime:
                    description: When the change was first seen.
                    type: string
                    format: date-time
                  promotionTime:
                    description: When all had passed.
                    type: string
                    format: date-time
                  failureTime:
                    description: When it was aborted or halted.
                    type: string
                    format: date-time
              freeze:
                description: Who has frozen the namespace, when and why.
                type: string
              policy:
                description: What the Rollout takes from spec.policy.
                type: object
                properties:
                  name:
                    description: The RolloutPolicy. Empty for the built-in one.
                    type: string
                  fault:
                    description: Why the one that the spec names is not used.
                    type: string
                  generation:
                    description: The Rollout's generation that it was fitted to.
                    type: integer
                  spec:
                    description: The fields that it lends.
                    x-kubernetes-preserve-unknown-fields: true
              checkRun:
                description: Serves tidegate rollout check.
                type: object
                properties:
                  id:
                    description: Write a new one, with no results, to have each check run.
                    type: string
                  results:
                    description: The checks that have run.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The check's name.
                          type: string
                        verdict:
                          description: Passing, Pending, NoData, SourceUnavailable, Skipped or Failed.
                          type: string
                        message:
                          description: The figures, or what is missing.
                          type: string
                        answers:
                          description: The queries and their values.
                          type: array
                          items:
                            type: object
                            properties:
                              side:
                                description: canary or stable.
                                type: string
                              query:
                                description: What was asked.
                                type: string
                              value:
                                description: What came back.
                                type: string
                  endTime:
                    description: When the last of them ended.
                    type: string
                    format: date-time
              release:
                description: The engine's memory of the open release. Do not edit it.
                type: object
                properties:
                  target:
                    description: The objects that this release touches.
                    type: object
                    properties:
                      deployment:
                        description: The workload's name, whatever its kind.
                        type: string
                      kind:
                        description: The workload's kind. Left out for a Deployment.
                        type: string
                      routing:
                        description: The Service and its routes.
                        type: object
                        properties:
                          service:
                            description: Required. The Service that selects the workload's pods.
                            type: string
                          gracePeriodSeconds:
                            description: Seconds that proxies get to follow each change. Defaults to 3.
                            type: integer
                          ingress:
                            description: Route by an Ingress.
                            type: object
                            properties:
                              classType:
                                description: nginx (the default), higress, mse, aliyun-alb, aws-alb, or one that
                                  has a script.
                                type: string
                              name:
                                description: The Ingress that sends requests to the Service.
                                type: string
                          gateway:
                            description: Route by Gateway API.
                            type: object
                            properties:
                              httpRouteName:
                                description: The HTTPRoute that sends requests to the Service.
                                type: string
                              grpcRouteName:
                                description: The GRPCRoute that sends calls to the Service.
                                type: string
                          customNetworkRefs:
                            description: Route by Istio's or Traefik's kinds, further Gateway API routes, or scripted
                              kinds.
                            type: array
                            items:
                              type: object
                              properties:
                                apiVersion:
                                  description: The object's API group and version, such as apps/v1.
                                  type: string
                                kind:
                                  description: The object's kind.
                                  type: string
                                name:
                                  description: The object's name, in the Rollout's namespace.
                                  type: string
                      subsets:
                        description: 'Istio subsets split the traffic: no pin, no Service.'
                        type: boolean
                      blueGreen:
                        description: The release is blue-green.
                        type: boolean
                  workloadUid:
                    description: The Deployment's UID when the release began.
                    type: string
                  revision:
                    description: A digest of the pod template being released.
                    type: string
                  template:
                    description: The same digest, without the reload hash.
                    type: string
                  formerRevision:
                    description: The revision as an earlier Tidegate named it, if otherwise.
                    type: string
                  sharedRouting:
                    description: The standalone TrafficRouting that it shares.
                    type: string
                  pods:
                    description: 'How the new pods are run: Beside, Replaced or InPlace.'
                    type: string
                  direct:
                    description: The release has no canary and no steps.
                    type: boolean
                  unchecked:
                    description: It was promoted fully, so no check judges it.
                    type: boolean
                  stableRevision:
                    description: The pod-template-hash of the stable pods.
                    type: string
                  stepIndex:
                    description: The current step, counted from 1.
                    type: integer
                  step:
                    description: That step, as it was when it began.
                    type: object
                    properties:
                      replicas:
                        description: 'Required. New pods: a count, or a share of the workload such as "20%", rounded
                          up.'
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      traffic:
                        description: The share of requests for the new pods, such as "20%". Needs routing.
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      matches:
                        description: Requests that fit any of these go to the new pods. Needs routing. At most 16.
                        type: array
                        items:
                          type: object
                          properties:
                            path:
                              description: The request's path must match.
                              type: object
                              properties:
                                type:
                                  description: Exact, PathPrefix (the default) or RegularExpression.
                                  type: string
                                value:
                                  description: The path, or an RE2 expression. Defaults to /.
                                  type: string
                            method:
                              description: The gRPC call must match. For a GRPCRoute.
                              type: object
                              properties:
                                service:
                                  description: The gRPC service's full name. Leave it out for any.
                                  type: string
                                method:
                                  description: The gRPC method's name. Leave it out for any.
                                  type: string
                            headers:
                              description: Headers that must all match. At most 16.
                              type: array
                              items:
                                type: object
                                properties:
                                  type:
                                    description: Exact (the default) or RegularExpression.
                                    type: string
                                  name:
                                    description: The name of the header or query parameter.
                                    type: string
                                  value:
                                    description: Its value, or an RE2 expression.
                                    type: string
                            queryParams:
                              description: Query parameters that must all match. At most 16.
                              type: array
                              items:
                                type: object
                                properties:
                                  type:
                                    description: Exact (the default) or RegularExpression.
                                    type: string
                                  name:
                                    description: The name of the header or query parameter.
                                    type: string
                                  value:
                                    description: Its value, or an RE2 expression.
                                    type: string
                      mirror:
                        description: The share of requests, such as "10%", to copy to the new pods. Writes too.
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      requestHeaderModifier:
                        description: Changes the headers of requests sent to the new pods.
                        type: object
                        properties:
                          set:
                            description: Headers to overwrite.
                            type: array
                            items:
                              type: object
                              properties:
                                name:
                                  description: The header's name.
                                  type: string
                                value:
                                  description: The header's value.
                                  type: string
                          add:
                            description: Headers to append to.
                            type: array
                            items:
                              type: object
                              properties:
                                name:
                                  description: The header's name.
                                  type: string
                                value:
                                  description: The header's value.
                                  type: string
                          remove:
                            description: Names of headers to remove.
                            type: array
                            items:
                              type: string
                      pause:
                        description: What ends the step. With no duration, the release waits for approval.
                        type: object
                        properties:
                          duration:
                            description: Seconds to wait; 0 goes on at once. Leave it out to wait for approval.
                            type: integer
                  approved:
                    description: The current step is approved.
                    type: boolean
                  task:
                    description: What the engine is working on.
                    type: string
                  ending:
                    description: Why the release ends without a promotion.
                    type: string
                  endingDetail:
                    description: The facts behind that ending.
                    type: string
                  pinned:
                    description: The Service is to select the stable pods alone.
                    type: boolean
                  routed:
                    description: The traffic that the routes are to carry out.
                    type: object
                    properties:
                      replicas:
                        description: 'Required. New pods: a count, or a share of the workload such as "20%", rounded
                          up.'
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      traffic:
                        description: The share of requests for the new pods, such as "20%". Needs routing.
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      matches:
                        description: Requests that fit any of these go to the new pods. Needs routing. At most 16.
                        type: array
                        items:
                          type: object
                          properties:
                            path:
                              description: The request's path must match.
                              type: object
                              properties:
                                type:
                                  description: Exact, PathPrefix (the default) or RegularExpression.
                                  type: string
                                value:
                                  description: The path, or an RE2 expression. Defaults to /.
                                  type: string
                            method:
                              description: The gRPC call must match. For a GRPCRoute.
                              type: object
                              properties:
                                service:
                                  description: The gRPC service's full name. Leave it out for any.
                                  type: string
                                method:
                                  description: The gRPC method's name. Leave it out for any.
                                  type: string
                            headers:
                              description: Headers that must all match. At most 16.
                              type: array
                              items:
                                type: object
                                properties:
                                  type:
                                    description: Exact (the default) or RegularExpression.
                                    type: string
                                  name:
                                    description: The name of the header or query parameter.
                                    type: string
                                  value:
                                    description: Its value, or an RE2 expression.
                                    type: string
                            queryParams:
                              description: Query parameters that must all match. At most 16.
                              type: array
                              items:
                                type: object
                                properties:
                                  type:
                                    description: Exact (the default) or RegularExpression.
                                    type: string
                                  name:
                                    description: The name of the header or query parameter.
                                    type: string
                                  value:
                                    description: Its value, or an RE2 expression.
                                    type: string
                      mirror:
                        description: The share of requests, such as "10%", to copy to the new pods. Writes too.
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
                      requestHeaderModifier:
                        description: Changes the headers of requests sent to the new pods.
                        type: object
                        properties:
                          set:
                            description: Headers to overwrite.
                            type: array
                            items:
                              type: object
                              properties:
                                name:
                                  description: The header's name.
                                  type: string
                                value:
                                  description: The header's value.
                                  type: string
                          add:
                            description: Headers to append to.
                            type: array
                            items:
                              type: object
                              properties:
                                name:
                                  description: The header's name.
                                  type: string
                                value:
                                  description: The header's value.
                                  type: string
                          remove:
                            description: Names of headers to remove.
                            type: array
                            items:
                              type: string
                      pause:
                        description: What ends the step. With no duration, the release waits for approval.
                        type: object
                        properties:
                          duration:
                            description: Seconds to wait; 0 goes on at once. Leave it out to wait for approval.
                            type: integer
                  cookie:
                    description: What keeps clients on their side of that split.
                    type: object
                    properties:
                      settings:
                        description: The spec's, with the name filled in.
                        type: object
                        properties:
                          cookieName:
                            description: Defaults to tidegate- and a digest of the Service's name.
                            type: string
                          maxAgeSeconds:
                            description: The cookie's lifetime. Defaults to 14400.
                            type: integer
                          domain:
                            description: The cookie's Domain, for an app on several hosts.
                            type: string
                          sameSite:
                            description: 'The cookie''s SameSite: Strict, Lax or None.'
                            type: string
                          secure:
                            description: Send the cookie over HTTPS only.
                            type: boolean
                      series:
                        description: Part of each value. A cookie of another series does not count.
                        type: string
                      weights:
                        description: The rising weights that the series has had, the present one last.
                        type: array
                        items:
                          type: integer
                  unsettled:
                    description: Proxies may not have followed the last change.
                    type: boolean
                  routeFaults:
                    description: What gateways reported before the split.
                    type: array
                    items:
                      type: string
                  keptStage:
                    description: Its stage in a TrafficRouting until stable pods are ready.
                    type: string
                  mostPods:
                    description: How many new pods fit, in stable pods' places too.
                    type: integer
                  needsRoom:
                    description: The canary is to go before the roll ends.
                    type: boolean
                  draining:
                    description: The UIDs of pods that leave their Services before they stop.
                    type: array
                    items:
                      type: string
                  drainStartTime:
                    description: Since when they have been out.
                    type: string
                    format: date-time
                  refusal:
                    description: The split that a gateway refused.
                    type: object
                    properties:
                      fault:
                        description: The route, the gateway and the condition.
                        type: string
                      message:
                        description: What the gateway said.
                        type: string
                      attempt:
                        description: A digest of the step and the routes that were tried.
                        type: string
                  halt:
                    description: A failure on persistent data, which waits for a person.
                    type: object
                    properties:
                      cause:
                        description: The failure.
                        type: string
                      retry:
                        description: Set to have the release judged afresh.
                        type: boolean
                  together:
                    description: The releases that it switches and fails with.
                    type: object
                    properties:
                      rollouts:
                        description: The other Rollouts.
                        type: array
                        items:
                          type: string
                      sources:
                        description: The Secrets that they share, and that have changed.
                        type: array
                        items:
                          type: string
                      switching:
                        description: Some still have old pods, so no request is judged yet.
                        type: boolean
                  sizing:
                    description: The workload's size under an autoscaler.
                    type: object
                    properties:
                      replicas:
                        description: The size that a step's percentage is taken of.
                        type: integer
                      peak:
                        description: The Deployment's largest size since that was its own.
                        type: integer
                      steadyTime:
                        description: Since when the canary's pods and traffic have not changed.
                        type: string
                        format: date-time
                  startTime:
                    description: When it was opened.
                    type: string
                    format: date-time
                  taskStartTime:
                    description: When the task began.
                    type: string
                    format: date-time
                  waitStartTime:
                    description: Since when the engine has waited for the cluster.
                    type: string
                    format: date-time
                  graceStartTime:
                    description: When the grace period began.
                    type: string
                    format: date-time
                  unreadyStartTime:
                    description: Since when too few canary pods have been ready.
                    type: string
                    format: date-time
