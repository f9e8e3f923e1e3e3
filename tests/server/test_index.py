from collections import defaultdict
from random import Random

from cluster.index import Index
from cluster.informer import Informer
from cluster.resources import DEPLOYMENTS
from cluster.watch import Selection
from rules.config.intent import Intent
from rules.config.kinds import DEPLOYMENT
from rules.config.workload import read_workload
from tests.protect.control_plane.test_label import configured


def test_an_index_answers_as_a_mapping_of_sets_does():
    random, index, expected = Random(0), Index(), defaultdict(set)
    for _ in range(2000):
        value, key = random.randrange(3), random.randrange(3)
        if random.random() < 0.4:
            index.add(value, key)
            expected[value].add(key)
        else:
            index.remove(value, key)
            expected[value].discard(key)
        assert sorted(index.get(value)) == sorted(expected[value])


def test_a_key_that_is_alone_again_needs_no_set():
    index = Index()
    index.add("web", "stable")
    index.add("web", "canary")
    index.remove("web", "canary")
    assert index.get("web") == ("stable",)


def test_a_changed_workload_goes_on_sharing_its_source_names_with_the_index():
    def transform(obj):
        return read_workload(obj, DEPLOYMENT, "shop", Intent())

    informer, key = Informer(None, Selection(DEPLOYMENTS), transform, {}, optional=False), ("shop", "web")
    informer.update({key: informer.transformed(key, configured(image="web:1"))})
    changed = informer.transformed(key, configured(image="web:2"))
    assert changed == transform(configured(image="web:2")) != informer.get(key)
    assert changed.references and changed.references is informer.get(key).references
