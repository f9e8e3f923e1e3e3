{{- if .Values.tls.certManager.enabled }}
{{- $own := dict "root" . "component" "webhook" }}
{{- if not .Values.tls.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "tidegate.metadata" (merge (dict "name" "tidegate-self-signed") $own) }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "tidegate.metadata" (merge (dict "name" "tidegate-ca") $own) }}
spec:
  isCA: true
  commonName: tidegate-ca
  secretName: tidegate-ca
  duration: {{ .Values.settings.caLifetime | quote }}
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: tidegate-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "tidegate.metadata" (merge (dict "name" "tidegate-ca") $own) }}
spec:
  ca: {secretName: tidegate-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "tidegate.metadata" (merge (dict "name" "tidegate-serving") $own) }}
spec:
  secretName: {{ include "tidegate.tlsSecret" . | quote }}
  dnsNames:
    - {{ printf "%s.%s.svc" .Values.settings.service (include "tidegate.namespace" .) }}
    {{- with .Values.settings.url }}
    - {{ (urlParse .).hostname | quote }}
    {{- end }}
  duration: {{ .Values.settings.certificateLifetime | quote }}
  privateKey: {algorithm: ECDSA}
  issuerRef: {{- .Values.tls.certManager.issuerRef | default (dict "name" "tidegate-ca") | toYaml | nindent 4 }}
{{- end }}
