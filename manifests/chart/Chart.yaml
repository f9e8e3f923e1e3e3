apiVersion: v2
name: tidegate
description: Makes kubectl apply safe for config changes, canary releases and node ports
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhooks use matchConditions, which are stable from 1.30.
kubeVersion: ">=1.30.0-0"
