"""The status of a Rollout: Kruise's fields, and everything that the engine must remember."""

# ruff: noqa: RUF012 - msgspec gives each Struct its own copy of an empty default

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Final

import msgspec
from msgspec import field

from rules.api.analysis import AnalysisStatus, CheckRun
from rules.api.part import Part, about
from rules.api.spec import Step, TrafficRouting
from rules.api.sticky import Cookie, with_cookie
from rules.kube.objects import Json, mapping_at

FORMAT_VERSION: Final = 1
_ADMISSION_SECONDS: Final = 5.0


class Phase(StrEnum):
    INITIAL = "Initial"
    HEALTHY = "Healthy"
    PROGRESSING = "Progressing"
    TERMINATING = "Terminating"
    DISABLING = "Disabling"
    DISABLED = "Disabled"


class StepState(StrEnum):
    BEFORE_UPGRADE = "BeforeStepUpgrade"
    UPGRADE = "StepUpgrade"
    TRAFFIC_ROUTING = "StepTrafficRouting"
    PAUSED = "StepPaused"
    READY = "StepReady"
    COMPLETED = "Completed"


class Condition(Part):
    type: Annotated[
        str, about("Ready, Reconciling, Stalled, Progressing, Succeeded, Blocked or Terminating.")
    ] = ""
    status: Annotated[str, about("True or False.")] = ""
    reason: Annotated[str, about("The cause, in one word.")] = ""
    message: Annotated[str, about("The cause, in a sentence.")] = ""
    last_update_time: Annotated[datetime | None, about("When anything here changed.")] = None
    last_transition_time: Annotated[datetime | None, about("When the status changed.")] = None


class Progress(Part):
    """What the canary and blue-green styles both report."""

    observed_workload_generation: Annotated[int, about("The Deployment's generation.")] = 0
    observed_rollout_id: Annotated[str, about("The revision being released.")] = field(
        default="", name="observedRolloutID"
    )
    rollout_hash: Annotated[str, about("A digest of the steps.")] = ""
    stable_revision: Annotated[str, about("The pod-template-hash of the stable pods.")] = ""
    pod_template_hash: Annotated[str, about("The pod-template-hash of the new pods.")] = ""
    current_step_index: Annotated[int, about("The current step, counted from 1.")] = 0
    next_step_index: Annotated[
        int, about("The step after this one, or -1. Write another step's number to jump there.")
    ] = 0
    current_step_state: Annotated[
        str,
        about(
            "BeforeStepUpgrade, StepUpgrade, StepTrafficRouting, StepPaused, StepReady or "
            "Completed. Write StepReady over StepPaused to approve the step."
        ),
    ] = ""
    finalising_step: Annotated[str, about("How far a promotion or an abort has come.")] = ""
    message: Annotated[str, about("What the release is doing.")] = ""
    last_update_time: Annotated[datetime | None, about("When the step or its state changed.")] = None


class CanaryStatus(Progress):
    canary_revision: Annotated[str, about("A digest of the pod template being released.")] = ""
    canary_replicas: Annotated[int | None, about("How many new pods there are.")] = None
    canary_ready_replicas: Annotated[int | None, about("How many of them are ready.")] = None


class BlueGreenStatus(Progress):
    updated_revision: Annotated[str, about("A digest of the pod template being released.")] = ""
    updated_replicas: Annotated[int | None, about("How many new pods there are.")] = None
    updated_ready_replicas: Annotated[int | None, about("How many of them are ready.")] = None


class Target(Part):
    """What a release touches. It is stored so that no edit of the spec can strand anything."""

    workload: Annotated[str, about("The workload's name, whatever its kind.")] = field(
        default="", name="deployment"
    )
    kind: Annotated[str, about("The workload's kind. Left out for a Deployment.")] = "Deployment"
    routing: Annotated[TrafficRouting | None, about("The Service and its routes.")] = None
    subsets: Annotated[bool, about("Istio subsets split the traffic: no pin, no Service.")] = False
    blue_green: Annotated[bool, about("The release is blue-green.")] = False


class Refusal(Part):
    fault: Annotated[str, about("The route, the gateway and the condition.")] = ""
    message: Annotated[str, about("What the gateway said.")] = ""
    attempt: Annotated[str, about("A digest of the step and the routes that were tried.")] = ""


class Sizing(Part):
    replicas: Annotated[int, about("The size that a step's percentage is taken of.")] = 0
    peak: Annotated[int, about("The Deployment's largest size since that was its own.")] = 0
    steady_time: Annotated[
        datetime | None, about("Since when the canary's pods and traffic have not changed.")
    ] = None


class Restart(Part):
    start_time: Annotated[
        datetime | None, about("Pods made before this are replaced. The controller fills it in.")
    ] = None


class Halt(Part):
    cause: Annotated[str, about("The failure.")] = ""
    retry: Annotated[bool, about("Set to have the release judged afresh.")] = False


class Together(Part):
    rollouts: Annotated[list[str], about("The other Rollouts.")] = []
    sources: Annotated[list[str], about("The Secrets that they share, and that have changed.")] = []
    switching: Annotated[bool, about("Some still have old pods, so no request is judged yet.")] = False


class Release(Part):
    target: Annotated[Target, about("The objects that this release touches.")] = field(default_factory=Target)
    workload_uid: Annotated[str, about("The Deployment's UID when the release began.")] = ""
    revision: Annotated[str, about("A digest of the pod template being released.")] = ""
    template: Annotated[str, about("The same digest, without the reload hash.")] = ""
    former_revision: Annotated[str, about("The revision as an earlier Tidegate named it, if otherwise.")] = ""
    shared_routing: Annotated[str, about("The standalone TrafficRouting that it shares.")] = ""
    pods: Annotated[str, about("How the new pods are run: Beside, Replaced or InPlace.")] = ""
    direct: Annotated[bool, about("The release has no canary and no steps.")] = False
    unchecked: Annotated[bool, about("It was promoted fully, so no check judges it.")] = False
    stable_revision: Annotated[str, about("The pod-template-hash of the stable pods.")] = ""
    step_index: Annotated[int, about("The current step, counted from 1.")] = 0
    step: Annotated[Step | None, about("That step, as it was when it began.")] = None
    approved: Annotated[bool, about("The current step is approved.")] = False
    task: Annotated[str, about("What the engine is working on.")] = ""
    ending: Annotated[str, about("Why the release ends without a promotion.")] = ""
    ending_detail: Annotated[str, about("The facts behind that ending.")] = ""
    pinned: Annotated[bool, about("The Service is to select the stable pods alone.")] = False
    routed: Annotated[Step | None, about("The traffic that the routes are to carry out.")] = None
    cookie: Annotated[Cookie | None, about("What keeps clients on their side of that split.")] = None
    propagating: Annotated[bool, about("Proxies may not have followed the last change.")] = field(
        default=False, name="unsettled"
    )
    route_faults: Annotated[list[str], about("What gateways reported before the split.")] = []
    kept_stage: Annotated[str, about("Its stage in a TrafficRouting until stable pods are ready.")] = ""
    most_pods: Annotated[int, about("How many new pods fit, in stable pods' places too.")] = 0
    needs_room: Annotated[bool, about("The canary is to go before the roll ends.")] = False
    draining: Annotated[list[str], about("The UIDs of pods that leave their Services before they stop.")] = []
    drain_start_time: Annotated[datetime | None, about("Since when they have been out.")] = None
    refusal: Annotated[Refusal | None, about("The split that a gateway refused.")] = None
    halt: Annotated[Halt | None, about("A failure on persistent data, which waits for a person.")] = None
    together: Annotated[Together | None, about("The releases that it switches and fails with.")] = None
    sizing: Annotated[Sizing | None, about("The workload's size under an autoscaler.")] = None
    start_time: Annotated[datetime | None, about("When it was opened.")] = None
    task_start_time: Annotated[datetime | None, about("When the task began.")] = None
    wait_start_time: Annotated[
        datetime | None, about("Since when the engine has waited for the cluster.")
    ] = None
    grace_start_time: Annotated[datetime | None, about("When the grace period began.")] = None
    unready_start_time: Annotated[
        datetime | None, about("Since when too few canary pods have been ready.")
    ] = None

    @property
    def revision_label(self) -> str:
        """What the canary's pods are labelled with."""
        return self.former_revision or self.revision

    @property
    def carried(self) -> Step | None:
        """`routed`, with its cookie."""
        return self.routed and with_cookie(self.routed, self.cookie)

    @property
    def routing(self) -> TrafficRouting | None:
        return self.target.routing


class Watch(Part):
    release: Annotated[Release, about("The release as it closed.")] = field(default_factory=Release)
    end_time: Annotated[
        datetime | None, about("When its checks stop. Empty if it only waits for other releases.")
    ] = None
    older_than_data: Annotated[str, about("The status's olderThanData at that time.")] = ""


class GroupStatus(Part):
    revision: Annotated[str, about("The change. Empty until its config is in the template.")] = ""
    sources: Annotated[dict[str, str], about("Keyed digests of the config that it changes.")] = {}
    partners: Annotated[list[str], about("The Rollouts that take a shared Secret with it.")] = []
    config_only: Annotated[bool, about("It changes nothing else.")] = False
    passed: Annotated[bool, about("It has passed its last step.")] = False
    aside: Annotated[bool, about("Its workload is scaled to 0, so nobody waits for it.")] = False
    retried: Annotated[bool, about("It is tried again, whatever others have rejected.")] = False
    culprit: Annotated[str, about("The Rollout whose failure it has followed.")] = ""
    cause: Annotated[str, about("That failure, in a sentence.")] = ""
    blamed: Annotated[list[str], about("Its sources whose content that failure rejected.")] = []
    start_time: Annotated[datetime | None, about("When the change was first seen.")] = None
    promotion_time: Annotated[datetime | None, about("When all had passed.")] = None
    failure_time: Annotated[datetime | None, about("When it was aborted or halted.")] = None


class Pending(Part):
    replaces: Annotated[str, about("The Deployment's revision before the change.")] = ""
    time: Annotated[datetime | None, about("When the change was admitted.")] = None

    def may_be_in_admission(self, now: datetime) -> bool:
        """The mark is stored before the write that it announces."""
        return self.time is not None and (now - self.time).total_seconds() < _ADMISSION_SECONDS


class FailedUpgrade(Part):
    name: Annotated[str, about("The Helm release and its revision.")] = ""
    start_time: Annotated[datetime | None, about("When Helm began the upgrade.")] = None
    time: Annotated[datetime | None, about("When Helm gave it up.")] = None
    revision: Annotated[str, about("The revision whose release that ended.")] = ""
    retry: Annotated[bool, about("Helm has begun another upgrade.")] = False


class Revert(Part):
    kind: Annotated[str, about("Service, or a kind of route.")] = ""
    name: Annotated[str, about("The object's name.")] = ""
    time: Annotated[datetime | None, about("When Helm began to apply the chart.")] = None


class Loss(Part):
    message: Annotated[str, about("What was taken.")] = ""
    time: Annotated[datetime | None, about("When.")] = None
    replicas: Annotated[int, about("For a cut of replicas, how many there were.")] = 0


class Move(Part):
    service: Annotated[str, about("The Service's name.")] = ""
    revision: Annotated[str, about("The revision that was stable before.")] = ""
    before: Annotated[str, about("The selector and target ports for that revision, as JSON.")] = ""
    after: Annotated[str, about("Those that the Service was given.")] = ""


class HistoryEntry(Part):
    revision: Annotated[str, about("A digest of the pod template.")] = ""
    images: Annotated[list[str], about("The images that the stable pods did not have.")] = []
    sources: Annotated[list[str], about("The ConfigMaps and Secrets that had changed.")] = []
    fields: Annotated[list[str], about("The other fields of the pod template that had changed.")] = []
    outcome: Annotated[str, about("Promoted, or why not. Empty while the release is open.")] = ""
    message: Annotated[str, about("The outcome, in a sentence.")] = ""
    start_time: Annotated[datetime | None, about("When the release began.")] = None
    end_time: Annotated[datetime | None, about("When it ended.")] = None


class Action(Part):
    verb: Annotated[str, about("approve, jump, abort, retry, promote, undo or restart.")] = ""
    user: Annotated[str, about("Who asked, as the API server authenticated them.")] = ""
    time: Annotated[datetime | None, about("When.")] = None
    revision: Annotated[str, about("The revision that it concerned.")] = ""
    step: Annotated[int, about("The step at which the release stood.")] = 0
    overrode: Annotated[list[str], about("The checks that had not passed.")] = []


class Apply(Part):
    revision: Annotated[str, about("A digest of the pod template that was applied.")] = ""
    user: Annotated[str, about("Who applied it, as the API server authenticated them.")] = ""
    time: Annotated[datetime | None, about("When.")] = None


class TakenPolicy(Part):
    name: Annotated[str, about("The RolloutPolicy. Empty for the built-in one.")] = ""
    fault: Annotated[str, about("Why the one that the spec names is not used.")] = ""
    generation: Annotated[int, about("The Rollout's generation that it was fitted to.")] = 0
    spec: Annotated[Any, about("The fields that it lends.")] = None


class RolloutStatus(Part):
    format_version: Annotated[int, about("The version of this status's layout.")] = 0
    observed_generation: Annotated[int, about("The generation that this status describes.")] = 0
    phase: Annotated[str, about("Initial, Healthy, Progressing, Terminating, Disabling or Disabled.")] = ""
    message: Annotated[str, about("What the Rollout is doing or waiting for.")] = ""
    current_step_index: Annotated[int, about("The current step, counted from 1.")] = 0
    current_step_state: Annotated[str, about("The state of the current step.")] = ""
    conditions: Annotated[list[Condition], about("For kubectl wait, and for alerts.")] = []
    canary_status: Annotated[CanaryStatus | None, about("The latest canary release.")] = None
    blue_green_status: Annotated[BlueGreenStatus | None, about("The latest blue-green release.")] = None
    aborted_revision: Annotated[
        str, about("A revision that is not to be released. Set by an abort; cleared by a retry.")
    ] = ""
    aborted_template: Annotated[
        str, about("A digest of that revision's template, without the reload hash.")
    ] = ""
    aborted_images: Annotated[
        list[str], about("The last 20 images that a person aborted. Cleared by a retry.")
    ] = []
    undo_template: Annotated[
        str, about("The template that an undo returned to. The abort holds while it is stable.")
    ] = ""
    template_restored: Annotated[
        bool, about("An abort has put the stable template in the place of the applied one.")
    ] = False
    older_than_data: Annotated[
        str, about("The stable revision, once a new image has run on its persistent volume.")
    ] = ""
    promote_revision: Annotated[str, about("A revision that is to be promoted with no further steps.")] = ""
    restart: Annotated[Restart | None, about("Set to have the pods replaced, with no release.")] = None
    pending: Annotated[
        Pending | None, about("A change that was admitted, and that the controller has yet to see.")
    ] = None
    failed_upgrade: Annotated[
        FailedUpgrade | None, about("A Helm upgrade that failed, whose change is not to be promoted.")
    ] = None
    reverts: Annotated[list[Revert], about("Waiting changes that a Helm chart has taken back.")] = []
    losses: Annotated[list[Loss], about("What the stable pods lost along with the held template.")] = []
    moves: Annotated[list[Move], about("The last move of each Service, so that going back can undo it.")] = []
    canary_traffic: Annotated[str, about("The requests that go to the new pods.")] = ""
    last_outcome: Annotated[str, about("How the last release ended.")] = ""
    history: Annotated[list[HistoryEntry], about("The last 20 releases, oldest first.")] = []
    actions: Annotated[
        list[Action], about("The last 100 requests by people. Only the webhook writes it.")
    ] = []
    applies: Annotated[
        list[Apply], about("Who wrote the workload's last 30 templates. Only the webhook writes it.")
    ] = []
    analysis: Annotated[
        AnalysisStatus | None, about("What the checks found in the latest release that had any.")
    ] = None
    watch: Annotated[Watch | None, about("A promoted release whose checks go on. Do not edit it.")] = None
    group: Annotated[
        GroupStatus | None, about("The change, as the Rollouts that are bound to it see it. Do not edit it.")
    ] = None
    freeze: Annotated[str, about("Who has frozen the namespace, when and why.")] = ""
    policy: Annotated[TakenPolicy | None, about("What the Rollout takes from spec.policy.")] = None
    check_run: Annotated[CheckRun | None, about("Serves tidegate rollout check.")] = None
    release: Annotated[Release | None, about("The engine's memory of the open release. Do not edit it.")] = (
        None
    )

    @property
    def progress(self) -> Progress | None:
        return self.canary_status or self.blue_green_status

    @property
    def blocker(self) -> Condition | None:
        """The Blocked condition, while it holds."""
        blocked = self.condition("Blocked")
        return blocked if blocked and blocked.status == "True" else None

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)


def status_of(rollout: Json) -> RolloutStatus:
    """Raises msgspec.ValidationError for a field of the wrong type, which the CRD's schema keeps out."""
    return msgspec.convert(mapping_at(rollout, "status"), RolloutStatus)
