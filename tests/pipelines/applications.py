"""An Application of Argo CD whose sync waits for a Deployment, while git has moved on."""

from rules.kube.objects import with_value

STATE = ("status", "operationState")


def overtaken(namespace="shop"):
    web = {"group": "apps", "kind": "Deployment", "namespace": namespace, "name": "web"}
    later = {"kind": "ConfigMap", "namespace": namespace, "name": "later"}
    source = {"repoURL": "https://git.example/apps.git"}
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": "shop"},
        "spec": {
            "destination": {"server": "https://kubernetes.default.svc"},
            "syncPolicy": {"automated": {}},
        },
        "status": {
            "reconciledAt": "2026-03-02T10:00:05Z",
            "sync": {"status": "OutOfSync", "revision": "revert", "comparedTo": {"source": source}},
            "resources": [web | {"status": "OutOfSync"}, later | {"status": "OutOfSync", "syncWave": 1}],
            "operationState": {
                "phase": "Running",
                "startedAt": "2026-03-02T10:00:00Z",
                "operation": {"initiatedBy": {"automated": True}},
                "syncResult": {
                    "revision": "change",
                    "source": source,
                    "resources": [web | {"hookPhase": "Running"}],
                },
            },
        },
    }


def in_phase(application, phase):
    return with_value(application, (*STATE, "phase"), phase)
