"""The release model's cluster, with ConfigMaps and Secrets, reload, and the copies that pods are given."""

from msgspec.structs import replace

from rules.config.intent import read_intent
from rules.config.kinds import DEPLOYMENT
from rules.config.names import HASH, RELOAD_EXCEPT
from rules.config.references import references
from rules.config.revision import compare
from rules.config.snapshots.dependents import read_dependent
from rules.config.snapshots.marker import copies_in
from rules.config.snapshots.pods import marker_for, workload_of
from rules.config.snapshots.pruning import is_pruned
from rules.config.sources import read_source
from rules.config.state import LastRoll
from rules.config.workload import read_workload
from rules.kube.merge_patch import merged
from rules.kube.objects import annotations_of, labels_of, name_of, uid_of
from rules.marks import CANARY_LABEL
from rules.release import verbs
from rules.release.aborted_config import abort_of, sequel
from rules.release.model.records import stable_record
from rules.reload import keeping
from rules.reload.stamping import Marks, baseline, rolled
from tests.reload.objects import OPT_IN, config_map, env_from, secret
from tests.rollouts import builders
from tests.rollouts.model.kubernetes import clone, image_of
from tests.rollouts.model.simulation import Simulation
from tests.snapshots.rules.test_revisions import KEY, ON, admit

CONFIG, FLAGS, DB, API = SOURCES = "configmap/web", "configmap/flags", "secret/db", "secret/api"


def generated(image):
    """A ConfigMap that gets a new name with each image, and that reload does not follow."""
    return f"configmap/generated-{image.partition(':')[2]}"


def manifest(image):
    deployment = builders.deployment(2)
    deployment["metadata"]["annotations"] = OPT_IN | {RELOAD_EXCEPT: "configmap/generated-.*"}
    deployment["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    deployment["spec"]["template"]["spec"]["containers"][0] |= {
        "image": image,
        **env_from(*SOURCES, generated(image)),
    }
    return deployment


class World(Simulation):
    """Each source holds one number. `started_with` has what each pod read, by its UID."""

    def __init__(self, random):
        self.values, self.copies, self.started_with = dict.fromkeys(SOURCES, 0), {}, {}
        self.generated = {generated("web:0")}
        self.on_start = lambda pod, values: None
        first = admit(manifest("web:0"), None, self.sources)
        super().__init__(random, first, builders.rollout({"replicas": 1}, routing=None))
        self.settle()

    @property
    def sources(self):
        makers = {"configmap": config_map, "secret": secret}
        return {
            source: makers[source.split("/")[0]](source.split("/")[1], {"n": str(value)})
            for source, value in (self.values | dict.fromkeys(self.generated, 0)).items()
        }

    @property
    def workload(self):
        obj = self.get("Deployment")
        return read_workload(obj, DEPLOYMENT, "ns", read_intent(obj, DEPLOYMENT, ON)[0])

    @property
    def records(self):
        return self.all("ControllerRevision")

    def stable_pods(self):
        return [pod for pod in self.all("Pod") if CANARY_LABEL not in labels_of(pod)]

    def admitted(self, obj, manager):
        return admit(obj, self.get("Deployment"), self.sources, manager)

    def write(self, obj, manager="helm"):
        """With its generated ConfigMap. The others are pruned."""
        self.generated.add(generated(image_of(obj)))
        self.apply(self.admitted(obj, manager))
        stable = stable_record(self.get("Deployment"), self.records)
        specs = [each["spec"]["template"]["spec"] for each in (stable, obj)]
        self.generated = {
            generated(image_of(obj)),
            *(each for each in self.generated if is_pruned(each, *specs)),
        }
        self.make_copies()

    def _child(self, kind, owner, labels, spec):
        before = set(self.objects)
        super()._child(kind, owner, labels, spec)
        for key in set(self.objects) - before if kind == "Pod" else ():
            pod = self.objects[key]
            pod["metadata"]["annotations"] = annotations_of(owner["spec"]["template"])
            pod["metadata"]["ownerReferences"][0] |= {"kind": "ReplicaSet", "name": name_of(owner)}
            workload = workload_of(pod, [self.workload] if self.workload.keeps else [])
            copies = copies_in(marker_for(pod, workload), references(pod["spec"]))
            assert generated(image_of(pod)) in self.generated, "a pod cannot start"
            self._ensure(copies)
            values = self.values | {
                each.source: self.copies[each.id] for each in copies if each.id in self.copies
            }
            self.started_with[uid_of(pod)] = values
            self.on_start(pod, values)

    def _ensure(self, copies):
        for copy in copies:
            live = read_source(self.sources[copy.source], ON)
            if KEY.entry("ns", copy.source, copy.held, live) == copy.entry:
                self.copies[copy.id] = self.values[copy.source]

    def make_copies(self):
        """And deletes, with no grace, those that the workload no longer keeps."""
        if dependent := read_dependent(self.get("Deployment"), ON):
            self._ensure(dependent.copies)
            self.copies = {name: value for name, value in self.copies.items() if name in dependent.copy_ids}

    def run_reload(self):
        """One write of the controller's. Returns whether there was any to make."""
        workload, obj = self.workload, self.get("Deployment")
        sources = {name: read_source(each, ON) for name, each in self.sources.items()}
        found = compare(workload, sources, KEY)
        state = baseline(workload, found, KEY).state
        if state.follow_up:
            self.command(verbs.restart)
            state = replace(state, follow_up="")
        elif state == workload.state:
            recorded = {annotations_of(each["data"]["spec"]["template"])[HASH] for each in self.records}
            state = keeping.tidied(state, recorded)
            if abort := abort_of(obj, self.get("Rollout"), self.records):
                after = sequel(abort, workload, state, found, sources, KEY)
                state, found = after.state, after.found
        if state != workload.state:
            marks = Marks(workload.stamp, state)
        elif found.changed:
            marks = rolled(workload, found, KEY, LastRoll(tuple(found.changed), 1, 1))
        else:
            return False
        self.apply(merged(clone(obj), marks.as_merge_patch(workload)))
        self.make_copies()
        return True

    def settle(self):
        for _ in range(30):
            self.run()
            if not self.run_reload():
                return
        raise AssertionError("reload never came to rest")
