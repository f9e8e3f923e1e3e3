# Generated from rules/api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutpolicies.tidegate.dev
spec:
  group: tidegate.dev
  scope: Cluster
  names:
    kind: RolloutPolicy
    listKind: RolloutPolicyList
    plural: rolloutpolicies
    singular: rolloutpolicy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {}
    additionalPrinterColumns:
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: How workloads are released that tidegate.dev/protect covers, or whose Rollout names it.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The fields of a Rollout that name no object.
            type: object
            properties:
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
                      sticky:
                        description: Keep each client on one side of a split, by a cookie. {} is enough.
                        type: object
                        properties:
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
                      failureThreshold:
                        description: 'How many of a step''s new pods may stay unready: a count or a percentage.'
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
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
                      sticky:
                        description: Keep each client on one side of a split, by a cookie. {} is enough.
                        type: object
                        properties:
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
                      failureThreshold:
                        description: 'How many of a step''s new pods may stay unready: a count or a percentage.'
                        anyOf:
                        - type: integer
                        - type: string
                        x-kubernetes-int-or-string: true
              replace:
                description: 'Run no canary: replace a Deployment''s pods, judge them, and put the old ones back
                  if they fail.'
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
              undoOnPersistentData:
                description: Undo a failed release even after its new image has run on a persistent volume.
                type: boolean
              allowOptOut:
                description: Whether a workload may decline its namespace's policy, or name another. Defaults to
                  true.
                type: boolean
