apiVersion: v2
name: tidegate
description: Makes kubectl apply safe for config changes, canary releases and node ports
type: application
version: 0.1.0
appVersion: 0.1.0
# Two features set the floor: ValidatingAdmissionPolicy v1, and the preStop `sleep` action, which 1.30 turns on.
# The newest CEL in use is optional fields, which an API server takes in new expressions from 1.29.
kubeVersion: ">=1.30.0-0"
