"""A kopf webhook that stamps a hash of the image and reads nothing. Arguments: a port and a folder."""

import hashlib
import sys
from typing import Any

import kopf


@kopf.on.mutate("apps", "v1", "deployments", id="stamp")
async def stamp(spec: kopf.Spec, patch: kopf.Patch, **_: Any) -> None:
    digest = hashlib.sha256(spec["template"]["spec"]["containers"][0]["image"].encode()).hexdigest()
    patch.spec["template"] = {"metadata": {"annotations": {"example.com/hash": digest}}}


if __name__ == "__main__":
    port, folder = sys.argv[1:]
    settings = kopf.OperatorSettings()
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1", port=int(port), certfile=f"{folder}/serving.crt", pkeyfile=f"{folder}/serving.key"
    )
    kopf.configure()
    kopf.run(settings=settings, standalone=True, clusterwide=True)
