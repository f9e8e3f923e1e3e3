"""A node port in a namespace that denies ingress by default."""

from tidegate.demo.stage import EXAMPLES, Stage

_HERE = ("-n", "storefront")


def play(stage: Stage) -> None:
    quietly = stage.plane.kubectl.within("storefront")

    def sources() -> str:
        return quietly("get", "netpol/np-web", "-o", "jsonpath={.spec.ingress[*].from[*].ipBlock.cidr}")

    def wait_for(change: str) -> None:
        quietly("wait", f"--for={change}", "netpol/np-web", "--timeout=90s")

    stage.heading("A node port stays reachable under default-deny")
    stage.kubectl("apply", "-f", EXAMPLES / "node-ports.yaml", *_HERE)
    wait_for("create")
    stage.tidegate("explain", "svc/web", *_HERE)
    stage.expect(sources() == "203.0.113.0/24", "a policy opens the port to the listed range")

    stage.tell("A typo in the sources must not open the port to everyone.")
    typo = "tidegate.dev/allow-from=203.0.113.0/42"
    warned = stage.kubectl("annotate", "svc/web", "--overwrite", typo, *_HERE)
    stage.expect("is not a CIDR" in warned.stderr, "kubectl shows a warning")
    # The Event shows that the controller has seen the typo.
    quietly("wait", "--for=create", "events", "--field-selector=reason=InvalidSource", "--timeout=90s")
    stage.expect(sources() == "203.0.113.0/24", "the last good range stays")

    stage.tell("Without the default-deny, Tidegate's policy alone would shut the pods' other ports.")
    stage.kubectl("delete", "netpol/default-deny", *_HERE)
    wait_for("delete")
    left = stage.kubectl("get", "netpol", *_HERE)
    stage.expect(not left.stdout, "it goes with the default-deny")
