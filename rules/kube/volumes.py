"""The PersistentVolumeClaims that a workload's pods use."""

from collections.abc import Sequence

from rules.kube.containers import containers_in
from rules.kube.objects import Json, dig, mappings_at, name_of


def claim_names(workload: Json) -> list[str]:
    """Those that all of its pods share."""
    names = (dig(volume, "persistentVolumeClaim", "claimName") for volume in _volumes(workload))
    return [name for name in names if isinstance(name, str)]


def has_single_writer_claim(workload: Json, claims: Sequence[Json]) -> bool:
    """One that is not among `claims` counts, since most volumes are of that sort."""
    modes = {name_of(claim): str(dig(claim, "spec", "accessModes")) for claim in claims}
    return any("Many" not in modes.get(name, "") for name in claim_names(workload))


def written_claims(workload: Json, claim_templates: Sequence[Json] = ()) -> set[str]:
    """Those that its pods may write to. A StatefulSet's `claim_templates` stand for its pods' own."""
    by_volume = {
        volume.get("name"): claim["claimName"]
        for volume in _volumes(workload)
        if (claim := volume.get("persistentVolumeClaim")) and not claim.get("readOnly")
    }
    by_volume |= {name: name for name in map(name_of, claim_templates)}
    mounts = [mount for each in containers_in(workload) for mount in mappings_at(each, "volumeMounts")]
    read_only = {mount.get("name") for mount in mounts if mount.get("readOnly")}
    read_only -= {mount.get("name") for mount in mounts if not mount.get("readOnly")}
    return {claim for volume, claim in by_volume.items() if volume not in read_only}


def _volumes(workload: Json) -> list[Json]:
    return mappings_at(workload, "spec", "template", "spec", "volumes")
