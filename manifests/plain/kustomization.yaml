apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - tidegate.yaml
images:
  # No image is published: build the Dockerfile and give your own as newName.
  - name: localhost/tidegate
    newName: localhost/tidegate
