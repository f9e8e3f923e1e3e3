# A valid Rollout with everything that it names, for `tidegate lint` and `tidegate plan`.
apiVersion: tidegate.dev/v1alpha1
kind: Rollout
metadata:
  name: checkout
spec:
  workloadRef: {apiVersion: apps/v1, kind: Deployment, name: checkout}
  strategy:
    canary:
      enableExtraWorkloadForCanary: true
      steps:
        - replicas: 1
          matches:
            - headers:
                - {name: X-Tester, value: "yes"}
        - replicas: 50%
          traffic: 30%
          pause: {duration: 60}
      trafficRoutings:
        - service: checkout
          gateway: {httpRouteName: checkout}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 4
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      containers:
        - name: checkout
          image: nginx:1.27
          readinessProbe:
            httpGet: {path: /, port: 80}
---
apiVersion: v1
kind: Service
metadata:
  name: checkout
spec:
  selector: {app: checkout}
  ports:
    - port: 80
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: checkout
spec:
  parentRefs:
    - name: public
  rules:
    - backendRefs:
        - {name: checkout, port: 80}
