# Merge into Argo CD's ConfigMap:
#   kubectl patch configmap argocd-cm -n argocd --patch-file manifests/pipelines/argocd-cm.yaml
# It replaces what you have under the same keys.
data:
  resource.customizations.health.tidegate.dev_Rollout: |
    local status = obj.status or {}
    local found = {}
    for _, condition in ipairs(status.conditions or {}) do
      found[condition.type] = condition
    end
    local ready = found.Ready
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Tidegate has not seen this spec yet"}
    end
    local health = "Progressing"
    if ready.status == "True" then
      health = "Healthy"
    elseif found.Stalled ~= nil then
      health = "Degraded"
    elseif ready.reason == "WaitingForApproval" or ready.reason == "PausedByOwner" then
      health = "Suspended"
    end
    return {status = health, message = ready.message}
  resource.customizations.actions.tidegate.dev_Rollout: |
    discovery.lua: |
      local release = (obj.status or {}).release
      return {
        approve = {disabled = release == nil or release.task ~= "Pause"},
        abort = {disabled = release == nil or release.ending ~= nil},
      }
    definitions:
      - name: approve
        action.lua: |
          local progress = obj.status.canaryStatus or obj.status.blueGreenStatus
          progress.currentStepState = "StepReady"
          return obj
      - name: abort
        action.lua: |
          obj.status.abortedRevision = obj.status.release.revision
          return obj
  # These replace Argo CD's own checks, which take a held Deployment for Suspended and any other held workload
  # for Healthy. A script cannot fall back on those, so this one judges other workloads by the same fields.
  resource.customizations.health.apps_Deployment: &workload |
    local spec, status, labels = obj.spec, obj.status or {}, obj.metadata.labels or {}
    local function is(health, message)
      return {status = health, message = message}
    end
    local function count(field)
      return status[field] or 0
    end
    local found = {}
    for _, condition in ipairs(status.conditions or {}) do
      found[condition.type] = condition
    end
    local held = labels["tidegate.dev/hold"]
    if spec.paused and not held then
      return is("Suspended", "It is paused")
    end
    if (obj.metadata.generation or 0) > count("observedGeneration") then
      return is("Progressing", "Kubernetes has not seen this spec yet")
    end

    if labels["tidegate.dev/rollout"] then
      if found.Stalled then
        return is("Degraded", found.Stalled.message)
      elseif found.Reconciling then
        local waits = found.Reconciling.reason == "WaitingForApproval"
        return is(waits and "Suspended" or "Progressing", found.Reconciling.message)
      elseif held then
        return is("Progressing", "Tidegate holds a change")
      end
    end

    local strategy, missing = spec.updateStrategy or {}, 0
    if obj.kind == "Deployment" then
      if found.Progressing and found.Progressing.reason == "ProgressDeadlineExceeded" then
        return is("Degraded", "It has passed its progress deadline")
      end
      local updated = count("updatedReplicas")
      missing = (spec.replicas or 0) - updated
      if missing <= 0 and count("replicas") > updated then
        return is("Progressing", "Old pods have yet to stop")
      elseif missing <= 0 then
        missing = updated - count("availableReplicas")
      end
    elseif obj.kind == "DaemonSet" and strategy.type ~= "OnDelete" then
      missing = count("desiredNumberScheduled") - count("updatedNumberScheduled")
      if missing <= 0 then
        missing = count("desiredNumberScheduled") - count("numberAvailable")
      end
    elseif obj.kind == "StatefulSet" then
      local partition = (strategy.rollingUpdate or {}).partition
      missing = (spec.replicas or 0) - count("readyReplicas")
      if missing <= 0 and partition then
        missing = (spec.replicas or 0) - partition - count("updatedReplicas")
      elseif missing <= 0 and not strategy.rollingUpdate and strategy.type ~= "OnDelete" then
        if status.updateRevision ~= status.currentRevision then
          return is("Progressing", "The rolling update has not ended")
        end
      end
    end
    if missing > 0 then
      return is("Progressing", "Waiting for " .. missing .. " more updated and ready pods")
    end
    return is("Healthy")
  resource.customizations.health.apps_StatefulSet: *workload
  resource.customizations.health.apps_DaemonSet: *workload
  # Each leaves out what a release has added, and a default that it overwrites. Your own changes still show.
  resource.customizations.ignoreDifferences.gateway.networking.k8s.io_HTTPRoute: &route |
    jqPathExpressions:
      - >-
        [.metadata.annotations["tidegate.dev/route-state"] // empty | fromjson | .. | .service? | strings] as $stable
        | def among($names): . as $name | any($names[]; . == $name);
        def canary: .name | among($stable | map(. + "-canary"));
        def cookie: $stable != [] and (tojson | test("[-=]tg[0-9a-f]{10}-"));
        def copy: any(.backendRefs[]?; canary) and all(.backendRefs[]; .name | among($stable) | not);
        def cookie_headers: .filters[]? | select(cookie)
        | if [.responseHeaderModifier[][]] | length == 2 then . else .responseHeaderModifier.add[-2:] end;
        .spec.rules[]?
        | if copy or (.matches | cookie) then .
        else (.backendRefs[]? | if canary then . else cookie_headers end),
        (.filters[]? | select(.requestMirror.backendRef | canary)) end
  resource.customizations.ignoreDifferences.gateway.networking.k8s.io_GRPCRoute: *route
  resource.customizations.ignoreDifferences.Service: |
    jqPathExpressions:
      - >-
        select(.metadata.labels["tidegate.dev/rollout"]) | .spec.selector | objects
        | .["pod-template-hash"], .["controller-revision-hash"]
      - >-
        .spec.selector | objects | .[keys[] | select(contains(".tidegate.dev/"))]
  resource.customizations.ignoreDifferences.policy_PodDisruptionBudget: |
    jqPathExpressions:
      - >-
        def added: .key == "tidegate.dev/canary-of" and .values[1] == "added-by-tidegate";
        .spec.selector.matchExpressions | arrays | select(any(added))
        | if all(added) then . else .[] | select(added) end
  resource.customizations.ignoreDifferences.apps_DaemonSet: |
    jqPathExpressions:
      - >-
        (.metadata.annotations["tidegate.dev/update-strategy"] // "{}" | fromjson | .fields.type) as $own
        | .spec.updateStrategy.type | select(($own // .) == "RollingUpdate")
  resource.customizations.ignoreDifferences.apps_StatefulSet: |
    jqPathExpressions:
      - >-
        (.metadata.annotations["tidegate.dev/update-strategy"] // "{}" | fromjson | .fields) as $own
        | .spec.updateStrategy.rollingUpdate.partition
        | select(if $own then $own["rollingUpdate.partition"] // 0 else . end == 0)
