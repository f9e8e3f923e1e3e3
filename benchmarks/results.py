"""What a benchmark reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """`met` is None for a figure without a target, or whose peer is absent."""

    measure: str
    figure: str
    target: str = ""
    met: bool | None = None

    @property
    def cells(self) -> list[str]:
        return [self.measure, self.figure, self.target, {True: "met", False: "MISSED", None: ""}[self.met]]


def ratio(
    measure: str, ours: float, theirs: float | None, unit: str, *, least: float = 0, most: float = 0
) -> Row:
    target = f"at least {least:g}x" if least else f"at most {most:g}x" if most else ""
    if theirs is None:
        return Row(measure, f"{_rounded(ours)} {unit}; the peer is absent", target)
    times = ours / theirs
    met = times >= least if least else times <= most if most else None
    return Row(measure, f"{times:.2f}x ({_rounded(ours)} / {_rounded(theirs)} {unit})", target, met)


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
