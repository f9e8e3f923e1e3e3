apiVersion: tidegate.dev/v1alpha1
kind: Rollout
metadata:
  name: shop
spec:
  workloadRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  strategy:
    canary:
      enableExtraWorkloadForCanary: true
      steps:
        - replicas: 1          # waits for approval
          traffic: 20%
        - replicas: 50%
          traffic: 50%
          pause: {duration: 2}
      trafficRoutings:
        - service: shop
          ingress: {name: shop}
          gracePeriodSeconds: 1   # short, for the demo; the default is 3
