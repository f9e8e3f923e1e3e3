"""What each test needs, worked out from the fixtures that it uses."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    cluster: str  # the shared "plane" or "lab", one of its "own", or "none"
    unit: str  # Tests of one unit run on one worker, one after another.
    alone: bool = False  # No other test may use the shared cluster meanwhile.
    server: str = "any"  # The shared Tidegate must be the "default" one, or "stopped".
    early: bool = False

    @property
    def is_shared(self):
        return self.cluster in ("plane", "lab")

    @property
    def kind(self):
        if self.early:
            return f"{self.cluster} early"
        return f"{self.cluster} alone" if self.alone else self.cluster

    @property
    def order(self):
        """Tests of the default Tidegate come first, which spares it restarts."""
        return KINDS.index(self.kind), ("default", "any", "stopped").index(self.server)


# A single process takes the tests in this order, so it is done with one cluster before it starts the next.
KINDS = ("none early", "none", "plane", "plane alone", "own early", "own", "lab", "lab alone")


def needs_of(item):
    fixtures = set(item.fixturenames)
    unit, early = _unit_of(item), item.get_closest_marker("early") is not None
    if "plane_slot" in fixtures or "module_plane_slot" in fixtures:
        return Needs("own", unit, early=early)
    if "lab" in fixtures:
        server = "default" if "lab_server" in fixtures else "stopped"
        beside_others = server == "default" or item.get_closest_marker("beside_others")
        if beside_others and not item.get_closest_marker("alone"):
            return Needs("lab", unit, server="default")
        return Needs("lab", unit, True, server)
    if "plane" not in fixtures:
        return Needs("none", unit, early=early)
    if "serve" in fixtures:
        return Needs("plane", unit, True)
    if "server" not in fixtures:
        return Needs("plane", unit, True, "stopped")
    return Needs("plane", unit, item.get_closest_marker("alone") is not None, "default")


def _unit_of(item):
    """A module's fixture is then set up once, and not by every worker."""
    if group := item.get_closest_marker("xdist_group"):
        return group.args[0]
    definitions = item._fixtureinfo.name2fixturedefs.values()
    if any(each[-1].scope == "module" for each in definitions):
        return item.nodeid.partition("::")[0]
    return item.nodeid
