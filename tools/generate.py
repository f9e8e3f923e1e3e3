"""`make generate`: rewrites what follows from the settings, permissions and metrics declared in the code."""

from collections.abc import Iterator
from pathlib import Path

from tools import chart, crd, public_names, reference

ROOT = Path(__file__).parent.parent
CHART = ROOT / "manifests/chart"


def generated() -> Iterator[tuple[Path, str]]:
    """Each file and what it should hold. A later one may be made from an earlier one as it is on disk."""
    yield crd.CRD_FILE, crd.crd_text()
    yield crd.SHARED_CRD_FILE, crd.shared_crd_text()
    yield crd.POLICY_CRD_FILE, crd.policy_crd_text()
    values = chart.values((CHART / "values.yaml").read_text())
    yield CHART / "values.yaml", values
    yield CHART / "values.schema.json", chart.schema(values)
    yield CHART / "files/declared.yaml", chart.declared()
    yield ROOT / "manifests/plain/tidegate.yaml", chart.plain(CHART)
    for page, name, table in [
        ("settings", "settings", reference.settings_tables()),
        ("permissions", "permissions", reference.permissions_table()),
        ("metrics", "metrics", reference.metrics_table()),
        ("metrics", "alerts", reference.alerts_table((CHART / "files/alerts.yaml").read_text())),
    ]:
        path = ROOT / f"docs/reference/{page}.md"
        yield path, reference.with_table(path.read_text(), name, table)
    listing = public_names.LISTING
    yield listing, public_names.extended(listing.read_text(), public_names.public_names())


if __name__ == "__main__":
    for path, content in generated():
        if not path.exists() or path.read_text() != content:
            path.write_text(content)
            print(f"wrote {path.relative_to(ROOT)}")
