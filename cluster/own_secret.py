"""A Secret of Tidegate's own, on which all replicas agree."""

import base64
from collections.abc import Callable
from typing import TypeAlias

from cluster.api import Api, Json
from cluster.errors import Conflict
from cluster.resources import SECRETS

Data: TypeAlias = dict[str, bytes]
OWN_LABELS = {"app.kubernetes.io/managed-by": "tidegate"}


def data_of(secret: Json) -> Data:
    return {key: base64.b64decode(value or "") for key, value in (secret.get("data") or {}).items()}


def encoded(data: Data) -> dict[str, str]:
    return {key: base64.b64encode(value).decode() for key, value in data.items()}


async def agree_on(api: Api, namespace: str, name: str, wanted: Callable[[Data], Data]) -> Data:
    """Stores `wanted(stored)` if it differs. The loser of a race starts again from what the winner wrote."""
    while True:
        secret = await api.find(SECRETS, namespace, name)
        stored = data_of(secret or {})
        if (data := wanted(stored)) == stored:
            return stored
        try:
            if secret is None:
                metadata = {"namespace": namespace, "name": name, "labels": OWN_LABELS}
                await api.create(SECRETS, {"metadata": metadata, "data": encoded(data)})
            else:
                await api.replace(SECRETS, secret | {"data": encoded(data)})
        except Conflict:
            continue
        return data
