# A namespace that denies ingress by default, and a Service that Tidegate keeps reachable in it.
apiVersion: v1
kind: Namespace
metadata:
  name: storefront
  labels:
    tidegate.dev/node-ports: "true"
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default-deny
  namespace: storefront
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: storefront
  annotations:
    tidegate.dev/allow-from: 203.0.113.0/24
spec:
  type: NodePort
  externalTrafficPolicy: Local
  selector:
    app: web
  ports:
    - {name: http, port: 80, targetPort: 8080}
