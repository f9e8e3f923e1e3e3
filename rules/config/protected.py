"""The config that a protected workload follows, though it has no annotation that asks for reload."""

import re
from typing import Final

from rules.api.policy import MADE_PREFIX
from rules.config.references import mounted, references, renewed_in_place
from rules.config.sources import CONFIG_MAP, SECRET
from rules.kube.containers import main_containers
from rules.kube.helm import release_of
from rules.kube.objects import Json, annotations_of, labels_of, mapping_at, mappings_at

# Helm writes a chart's config first. A release of that alone would restart the pods once for nothing.
_HELM_SECONDS: Final = 15.0
_CHECKSUM: Final = re.compile(r"checksums?|config.?hash", re.IGNORECASE)
_KIND_WORDS: Final = {SECRET: {SECRET}, CONFIG_MAP: {CONFIG_MAP, "cm"}}
_PLAIN_WORDS: Final = {SECRET, CONFIG_MAP, "cm", "config", "conf", "configuration", "map", "env", "volume"}
# Of sources that a controller writes, or that are there to be changed under a running app.
_LIVE_WORDS: Final = {"ca", "cert", "certificate", "trust", "runtime", "dynamic"}


def is_protected_by(mark: str) -> bool:
    return mark.startswith(MADE_PREFIX)


def seconds_for_its_apply(workload: Json) -> float:
    """How long a change of config waits for the write to the workload that may belong to it."""
    return _HELM_SECONDS if release_of(workload) else 0


def left_live(template: Json, kind: str) -> list[str]:
    """The names of the sources that it does not follow: the app or a sidecar may reload their files."""
    renewed = renewed_in_place(mapping_at(template, "spec"))
    if renewed and kind == CONFIG_MAP:
        # A chart that restarts the pods when a file changes does not expect the app to read it again.
        renewed = renewed.difference(*checksums_in(template).values())
    return sorted(name for word, _, name in (each.partition("/") for each in renewed) if word == kind)


def checksums_in(template: Json) -> dict[str, set[str]]:
    """Each checksum annotation, with the ids of the pod's sources that it is of, as far as names tell.

    `checksum/config` is of them all, unless the chart sums them one by one, as with `checksum/scripts`.
    """
    if not (keys := [key for key in map(str, annotations_of(template)) if _CHECKSUM.search(key)]):
        return {}
    spec = mapping_at(template, "spec")
    containers = (each.get("name") for each in main_containers(template))
    own = _PLAIN_WORDS | _words(" ".join(map(str, (*labels_of(template).values(), *containers))))
    names = {source: [_words(source.partition("/")[2])] for source in references(spec)}
    for volume in mappings_at(spec, "volumes"):
        for source in mounted({"volumes": [volume]}) & names.keys():
            names[source].append(_words(str(volume.get("name"))))

    def candidates(key: str) -> list[str]:
        kinds = [kind for kind, words in _KIND_WORDS.items() if words & _words_of(key)]
        kinds = kinds or ([SECRET, CONFIG_MAP] if _words_of(key) - _PLAIN_WORDS else [CONFIG_MAP])
        return [source for source in names if source.partition("/")[0] in kinds]

    def named_by(key: str) -> set[str]:
        words = _words_of(key) - own
        return {
            source for source in candidates(key) if words and any(words <= each for each in names[source])
        }

    named = {key: named_by(key) for key in keys}

    def fits(source: str, key: str) -> bool:
        kind = source.partition("/")[0]
        if any(each.startswith(kind) for sources in named.values() for each in sources):
            return _words_of(key) <= own and any(each <= own for each in names[source])
        return not (names[source][0] - own) & _LIVE_WORDS

    return {key: named[key] or {each for each in candidates(key) if fits(each, key)} for key in keys}


def _words_of(key: str) -> set[str]:
    return _words(_CHECKSUM.sub(" ", key.rpartition("/")[2]))


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall("[a-z0-9]+", name.lower())}
