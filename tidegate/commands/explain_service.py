"""`tidegate explain svc/NAME`."""

from cluster.api import Api
from tidegate.commands.options import Format


async def explain_service(api: Api, namespace: str, name: str, own_namespace: str, output: Format) -> None:
    raise NotImplementedError
