apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  greeting: good evening
  notes: no pod reads this key
