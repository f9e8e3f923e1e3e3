apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  greeting: hello
  notes: no pod reads this key
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    tidegate.dev/reload: "true"
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.27
          env:
            - name: GREETING
              valueFrom:
                configMapKeyRef: {name: web, key: greeting}
