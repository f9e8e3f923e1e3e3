# Records every write by Tidegate, and nothing else.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    users: [tidegate]
    verbs: [create, update, patch, delete, deletecollection]
