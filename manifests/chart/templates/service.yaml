{{- $own := dict "root" . "component" "webhook" }}
apiVersion: v1
kind: Service
{{ include "tidegate.metadata" (merge (dict "name" .Values.settings.service) $own) }}
spec:
  selector: {{- include "tidegate.selector" $own | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tidegate.metadata" (merge (dict "name" "tidegate-webhook") $own) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tidegate.selector" $own | nindent 6 }}
