# A Rollout with four faults. `kubectl apply` and `tidegate lint` both name them all at once.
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
                - {name: X-Tester, type: RegularExpression, value: "(qa|dev"}
              path: {value: /cart}
        - replicas: 50%
          traffic: 50
          pause: {duration: -60}
      trafficRoutings:
        - service: checkout
          ingress: {classType: nginx, name: checkout}
