"""Access to the Kubernetes API, on raw JSON."""
