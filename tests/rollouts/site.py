"""One namespace with an app named web, as its owner sees it, on the control-plane tier."""

import json

from cluster.resources import resource_for
from rules.api.status import status_of
from rules.kube.objects import annotations_of, dig, is_current, labels_of
from tests.rollouts import builders
from tests.rollouts.proxies import gateway_shares
from tests.support import eventually

VERSIONS = {
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "ControllerRevision": "apps/v1",
    "PodDisruptionBudget": "policy/v1",
    "HTTPRoute": "gateway.networking.k8s.io/v1",
    "Ingress": "networking.k8s.io/v1",
    "VirtualService": "networking.istio.io/v1beta1",
    "DestinationRule": "networking.istio.io/v1beta1",
    "Rollout": "tidegate.dev/v1alpha1",
}
# In full, for Kruise's and Argo's Rollouts may be installed too.
ROLLOUT = "rollouts.tidegate.dev/web"
CANARY_KINDS = ("Deployment", "Service", "Ingress", "PodDisruptionBudget")
FIFTH = {"replicas": 1, "traffic": "20%"}
HALF = {"replicas": 2, "traffic": "50%"}


def rollout(*steps, routing=builders.GATEWAY, grace=0, **options):
    routing = routing and routing | {"gracePeriodSeconds": grace}
    return builders.rollout(*(steps or [FIFTH]), routing=routing, **options)


def deployment(image="web:1", replicas=2):
    manifest = builders.deployment(replicas)
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return manifest


class Site:
    def __init__(self, plane, kubectl):
        self.plane, self.kubectl, self.namespace = plane, kubectl, kubectl.namespace
        self.originals = []

    def get(self, kind, name="web"):
        """An object or None; with no name, the list."""
        path = resource_for(VERSIONS.get(kind, "v1"), kind).path(self.namespace, name)
        if (found := self.plane.kubectl.api.read(path)) is None:
            return None
        return found if name else [item | {"kind": kind} for item in found["items"]]

    def install(self, plan, *others, server_side=False):
        """Applies the app and its Rollout, and waits until both are at rest."""
        given = {obj["kind"] for obj in others if obj["metadata"]["name"] == "web"}
        defaults = [deployment(), builders.service(), builders.http_route()]
        objects = [*(obj for obj in defaults if obj["kind"] not in given), *others]
        self.kubectl.send("apply", f"--server-side={server_side}", objects=[*objects, plan])
        self.wait_for_rest()

    def wait_for_rest(self):
        eventually(lambda: self.status.phase == "Healthy" and self.serves(self.image))
        kinds = (
            "Service",
            "HTTPRoute",
            "Ingress",
            "VirtualService",
            "DestinationRule",
            "PodDisruptionBudget",
        )
        self.originals = [obj for kind in kinds for obj in self.get(kind, "")]

    def release(self, image="web:2"):
        """Changes the image, and waits for the first step to pause."""
        self.set_image(image)
        self.wait_for_step(1, image)

    def promote_half_way(self):
        """Approves the last step, and keeps the roll from getting past its first new pod."""
        one_by_one = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        slow = {"minReadySeconds": 3600, "progressDeadlineSeconds": 7200, "strategy": one_by_one}
        self.edit("deployment", {"spec": slow})
        self.approve()
        eventually(lambda: self.status.release.task == "WaitForWorkload" and len(self.live_images()) == 2)

    def let_roll_go_on(self):
        self.edit("deployment", {"spec": {"minReadySeconds": 0}})
        # Until then its controller may put the old value back.
        eventually(lambda: is_current(self.get("Deployment")))
        for one in self.own_replica_sets():
            self.kubectl(
                "patch", f"replicaset/{one['metadata']['name']}", '--patch={"spec":{"minReadySeconds":0}}'
            )

    def live_images(self):
        return sorted(image_of(one) for one in self.own_replica_sets() if one["spec"]["replicas"])

    def pods(self, canary=False):
        """The names of the Deployment's pods, or of the canary's."""
        pods = [pod for pod in self.get("Pod", "") if ("tidegate.dev/canary-of" in labels_of(pod)) == canary]
        return {pod["metadata"]["name"] for pod in pods}

    def set_image(self, image, check=True):
        return self.kubectl.run("set", "image", "deployment/web", f"web={image}", check=check)

    def edit(self, kind, patch, *flags):
        name = ROLLOUT if kind == "rollout" else f"{kind}/web"
        return self.kubectl.run("patch", name, "--type=merge", f"--patch={json.dumps(patch)}", *flags)

    def approve(self):
        """As Kruise's own tools do it."""
        style = "canaryStatus" if self.status.canary_status else "blueGreenStatus"
        self.edit("rollout", {"status": {style: {"currentStepState": "StepReady"}}}, "--subresource=status")

    def abort(self):
        request = {"status": {"abortedRevision": self.status.release.revision}}
        self.edit("rollout", request, "--subresource=status")
        self.wait_for_condition("Succeeded", "Aborted")

    def kubeconfig_as(self, user, folder):
        kubeconfig = json.loads(self.plane.kubeconfig.read_text())
        kubeconfig["users"][0]["user"]["as"] = user
        (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        return folder / "kubeconfig"

    def command(self, *arguments):
        done = self.plane.tidegate("rollout", *arguments, "-n", self.namespace)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    @property
    def status(self):
        found = self.get("Rollout")
        assert found, "there is no Rollout"
        return status_of(found)

    @property
    def image(self):
        return image_of(self.get("Deployment"))

    @property
    def paused(self):
        return self.get("Deployment")["spec"].get("paused", False)

    @property
    def pin(self):
        return self.get("Service")["spec"]["selector"].get("pod-template-hash")

    @property
    def canary_share(self):
        return gateway_shares(self.get("HTTPRoute")).get("web-canary", 0)

    def own_replica_sets(self):
        return [
            one for one in self.get("ReplicaSet", "") if one["metadata"]["name"].rpartition("-")[0] == "web"
        ]

    def serves(self, image):
        """Whether the user's Deployment has all its pods ready, and all on this image."""
        live = [one for one in self.own_replica_sets() if one["spec"]["replicas"]]
        wanted = self.get("Deployment")["spec"]["replicas"]
        return [(image_of(one), dig(one, "status", "readyReplicas")) for one in live] == [(image, wanted)]

    def wait_for_step(self, index, image=None):
        def reached():
            canary, status = self.get("Deployment", "web-canary"), self.status
            assert (status.current_step_index, status.current_step_state) == (index, "StepPaused"), status
            return canary and image in (None, image_of(canary)) and self.status.release == status.release

        eventually(reached)

    def wait_for_condition(self, kind, reason):
        def holds():
            status = self.status
            condition = status.condition(kind)
            assert condition and condition.reason == reason, status
            return condition

        return eventually(holds)

    def wait_for_event(self, reason):
        return eventually(
            lambda: [one["message"] for one in self.get("Event", "") if one["reason"] == reason]
        )

    def assert_no_trace(self):
        assert [self.get(kind, "web-canary") for kind in CANARY_KINDS] == [None] * len(CANARY_KINDS)
        for original in self.originals:
            if live := self.get(original["kind"], original["metadata"]["name"]):
                assert essence(live) == essence(original)


def essence(obj):
    annotations = annotations_of(obj)
    managers = {entry["manager"] for entry in obj["metadata"]["managedFields"]}
    return obj["spec"], labels_of(obj), annotations, "tidegate-release" in managers


def image_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]["image"]
