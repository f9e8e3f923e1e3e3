"""Once objects are gone, a server keeps nothing of them."""

import asyncio
import json
import signal
from collections import Counter

from benchmarks import large_cluster, scale
from benchmarks.churn import Churn, create
from benchmarks.large_cluster import App
from benchmarks.protected import policy
from cluster.api import Api
from tests.servers import Server, wait_for_crds
from tests.support import ROOT, eventually

WORD = "mayfly"
# A write that met a deletion is awaited for 90 s, and then dropped by the next read.
EXPIRING = "._expected", "._coming"


def test_nothing_of_a_namespace_outlives_it(own_plane, tmp_path):
    """Its workloads are reloaded, replaced, promoted and aborted, under written Rollouts and the label."""
    answer = tmp_path / "holdings.json"
    (tmp_path / "sitecustomize.py").write_text(
        f"from tests.server.holdings import answer_signals\nanswer_signals({WORD!r}, {str(answer)!r})"
    )
    plain, labelled = f"{WORD}-plain", f"{WORD}-labelled"
    written, scripted, replaced, reloaded = (App(plain, number) for number in (0, 1, 2, 20))
    promoted, aborted = (App(labelled, number, is_protected=True) for number in (10, 11))

    def holdings(server):
        answer.unlink(missing_ok=True)
        server.process.signal(signal.SIGUSR1)
        eventually(answer.exists)
        found = json.loads(answer.read_text())
        return {each for each in found["holders"] if not each.endswith(EXPIRING)}, Counter(found["tasks"])

    def tasks_at_rest(server):
        """A queue's workers start once its informers have their lists."""
        tasks = holdings(server)[1]
        assert tasks["WorkQueue._work"] and not tasks["Informer._sync"] and holdings(server)[1] == tasks
        return tasks

    async def live(api, churn):
        await create(api, [policy(large_cluster.GATE)])
        for name in plain, labelled:
            await create(api, large_cluster.namespace_objects(name, is_protected=name == labelled))

        async def life(app, work, turn):
            await churn.add(app)
            await work(app, turn)

        await asyncio.gather(
            life(reloaded, churn.reload, 0),
            life(replaced, churn.replace, 0),
            *(
                life(app, churn.release, turn)
                for turn, app in enumerate([written, scripted, promoted, aborted])
            ),
        )

    async def scenario():
        async with Api.connect(str(own_plane.kubeconfig)) as api, scale.receiver() as (url, _):
            await create(api, large_cluster.script_objects())
            flags, env = (
                [*scale.every_feature(url), "--snapshot-grace=1s"],
                {"PYTHONPATH": f"{tmp_path}:{ROOT}"},
            )
            with Server(own_plane, *flags, env=env) as server:
                wait_for_crds(own_plane.kubectl)
                before = eventually(lambda: tasks_at_rest(server))
                await live(api, churn := Churn(api, []))
                assert "Store(rollouts).items" in (await asyncio.to_thread(holdings, server))[0]
                await asyncio.gather(*map(churn.delete_namespace, (plain, labelled)))

                def is_as_before():
                    holders, tasks = holdings(server)
                    assert (holders, tasks - before) == (set(), {})
                    return True

                await asyncio.to_thread(eventually, is_as_before, 40)

    asyncio.run(scenario())
