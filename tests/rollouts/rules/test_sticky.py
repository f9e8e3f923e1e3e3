"""A client stays on the side that it first met."""

from copy import deepcopy

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rules.analysis import comparison, lacks
from rules.api.analysis import CheckStatus, Comparison, Counters, Counts, Verdict
from rules.api.policy import lent_to
from rules.api.spec import Sticky
from rules.lint import as_stored
from rules.protect.facts import workload_facts
from rules.protect.shapes import Around, Shape, protection_of
from rules.routing import RouteError, providers_of
from rules.routing.cookies import carried_steps
from rules.routing.target import COPY_RULES_ANNOTATION, route_target
from rules.validation import Neighbours, check_spec
from rules.validation.policy import check_policy
from tests.rollouts import builders, generated, routers
from tests.rollouts.analysis.subjects import at, checked, subject
from tests.rollouts.browsers import NEW, Browsers, answers
from tests.rollouts.builders import GATEWAY, ISTIO, backend, http_route, provider, rollout, rule, step
from tests.rollouts.convert.test_flagger import NGINX, converted
from tests.rollouts.generated import REQUESTS, seeded
from tests.rollouts.rules.test_preview import stages
from tests.rollouts.rules.test_route_properties import rendered, through
from tests.rollouts.rules.test_route_safety import findings

CANARY = "web-canary"
ROUTINGS = {"HTTPRoute": GATEWAY, "VirtualService": ISTIO} | {
    kind: routers.ROUTINGS[kind] for kind in ("IngressRoute", "TraefikService")
}
PLAIN = routers.BUILDERS | {"HTTPRoute": http_route, "VirtualService": builders.virtual_service}
MATCHING = ["HTTPRoute", "VirtualService", "IngressRoute"]


def with_lone_services(route):
    rules = [each | {"services": each["services"][:1]} for each in route["spec"]["routes"]]
    return routers.ingress_route(*rules)


ROUTES = {
    "HTTPRoute": generated.http_routes,
    "VirtualService": generated.virtual_services,
    "IngressRoute": routers.ROUTES["IngressRoute"].map(with_lone_services),
    "TraefikService": routers.ROUTES["TraefikService"],
}
WEIGHTS = st.lists(st.integers(0, 100), min_size=1, max_size=4)
RISING = st.lists(st.integers(1, 99), min_size=2, max_size=6, unique=True).map(sorted)


def sticky_steps(router, *weights, **settings):
    steps = [step(traffic=f"{weight}%") for weight in weights]
    return list(carried_steps(steps, Sticky(**settings), router.target))


def routes_at(kind, *weights, route=None):
    router = provider(ROUTINGS[kind])
    return [router.render(route or PLAIN[kind](), each) for each in sticky_steps(router, *weights)]


@pytest.mark.parametrize("kind", ROUTINGS)
@seeded(40)
@given(data=st.data(), weights=WEIGHTS)
def test_it_is_forgotten_by_the_next_step_kept_by_a_reapply_and_undone_by_strip(kind, data, weights):
    router, route, latest = provider(ROUTINGS[kind]), data.draw(ROUTES[kind]), data.draw(ROUTES[kind])
    untouched, steps = deepcopy(route), sticky_steps(router, *weights)
    once = rendered(router, route, steps[-1])
    assert through(router, route, steps) == router.render(once, steps[-1]) == once
    assert router.reapply(once, route, steps[-1]) == router.reapply(once, once, steps[-1]) == once
    assert router.strip(router.reapply(once, latest, steps[-1])) == latest
    assert router.strip(once) == route == untouched
    # With the annotation lost, weights may stay scaled.
    assert "tidegate" not in str(router.strip(once | {"metadata": route["metadata"]}))


@pytest.mark.parametrize("kind", ROUTINGS)
@seeded(25)
@given(data=st.data(), weights=WEIGHTS)
def test_on_any_route_the_canary_gets_its_part_of_the_services_clients_and_no_others(kind, data, weights):
    router, route = provider(ROUTINGS[kind]), data.draw(ROUTES[kind])
    splits = [rendered(router, route, each) for each in sticky_steps(router, *weights)]
    for request in REQUESTS[::3]:
        before, browsers = Browsers(), Browsers()
        before.visit(route, **request)
        for split, weight in zip(splits, weights, strict=True):
            browsers.visit(split, **request)
            assert browsers.on("legacy") == before.on("legacy")
            assert browsers.on("web") + browsers.on(CANARY) == before.on("web")
            assert browsers.on(CANARY) <= before.on("web") * weight / 100
            assert browsers.on(CANARY) >= before.on("web") * (weight - len(weights)) / 100


@pytest.mark.parametrize("kind", MATCHING)
@seeded(30)
@given(weights=RISING, data=st.data())
def test_each_weight_is_reached_even_by_clients_that_missed_steps_and_none_goes_back(kind, weights, data):
    browsers = Browsers()
    for split, weight in zip(routes_at(kind, *weights), weights, strict=True):
        if data.draw(st.booleans()):
            assert (CANARY, "web") not in browsers.visit(split)
            assert weight - len(weights) < browsers.on(CANARY) <= weight
            assert not browsers.visit(split)


@pytest.mark.parametrize("kind", ROUTINGS)
def test_a_lower_weight_takes_clients_off_the_canary_and_the_end_takes_all(kind):
    browsers, splits = Browsers(), routes_at(kind, 60, 20, 60)
    for split, weight in zip(splits, (60, 20, 60), strict=True):
        browsers.visit(split)
        assert browsers.on(CANARY) == weight and not browsers.visit(split)
    browsers.visit(provider(ROUTINGS[kind]).strip(splits[-1]))
    assert browsers.on("web") == 100


@pytest.mark.parametrize("kind", MATCHING)
def test_a_cookie_whose_name_or_value_only_resembles_the_canarys_does_not_count(kind):
    (split,), browsers = routes_at(kind, 20), Browsers()
    browsers.visit(split)
    ((name, value),) = set(*browsers.jars_on(CANARY)) - set(NEW)
    for jar in ((f"x{name}", value),), ((f"{name}0", value),), (("a", f"{name}={value}"),):
        other = Browsers(jar)
        other.visit(split)
        assert other.on(CANARY) == 20


def test_a_client_that_traefik_gave_both_cookies_at_once_is_stables():
    first, second = routes_at("IngressRoute", 20, 60)
    both = {name: value for *_, cookies in answers(first, NEW) for name, value in cookies.items()}
    browsers = Browsers(tuple(both.items()))
    browsers.visit(first)
    assert browsers.on(CANARY) == 0
    browsers.visit(second)
    assert browsers.on(CANARY) == 50


def test_a_long_route_gets_fewer_copies_and_then_is_refused_with_the_cure():
    rules = [rule(path=f"/{n}") for n in range(5)]
    *_, last = routes_at("HTTPRoute", 10, 20, 30, 40, route=http_route(*rules[:4]))
    assert len(last["spec"]["rules"]) == 16
    with pytest.raises(RouteError, match=r"needs 20 rules.*or remove sticky"):
        routes_at("HTTPRoute", 10, 20, route=http_route(*rules))


def test_a_named_rule_gets_only_the_copies_that_its_owner_was_told_of():
    route, plan = http_route(rule(name="admin")), rollout()
    with pytest.raises(RouteError, match="admin-canary, admin-canary-2 and admin-canary-3") as raised:
        routes_at("HTTPRoute", 10, route=route)
    assert raised.value.withdraw
    plan["metadata"]["annotations"] = {COPY_RULES_ANNOTATION: "admin"}
    (router,) = providers_of(route_target(plan, provider().target.routing))
    split = router.render(route, sticky_steps(router, 10, 20, 30, 40)[-1])
    names = [each["name"] for each in split["spec"]["rules"]]
    assert names == ["admin", "admin-canary", "admin-canary-2", "admin-canary-3"]


def response_filter(**actions):
    return {"type": "ResponseHeaderModifier", "responseHeaderModifier": actions}


def test_the_cookie_has_its_settings_and_joins_the_backends_own_filter():
    own = {"name": "X-Team", "value": "shop"}
    router, route = provider(), http_route(rule(backend(filters=[response_filter(add=[own])])))
    settings = {"cookie_name": "side", "domain": "shop.test", "same_site": "Lax", "secure": True}
    split = router.render(route, *sticky_steps(router, 20, max_age_seconds=60, **settings))
    (item,) = split["spec"]["rules"][0]["backendRefs"][1]["filters"]
    kept, cookie, _ = item["responseHeaderModifier"]["add"]
    assert kept == own and cookie["value"].startswith("side=")
    assert cookie["value"].endswith("; Path=/; Max-Age=60; Domain=shop.test; SameSite=Lax; Secure; HttpOnly")
    assert router.strip(split) == route


def test_two_services_on_one_route_have_a_cookie_each_and_end_in_any_order():
    route = http_route(rule(path="/shop"), rule(backend("cart"), path="/cart"))
    web, plan = provider(), builders.renamed(rollout(), "cart")
    plan["metadata"]["namespace"] = "shop"
    (cart,) = providers_of(route_target(plan, msgspec.structs.replace(web.target.routing, service="cart")))
    (carts,), webs = sticky_steps(cart, 30), sticky_steps(web, 20, 60)
    both, browsers = cart.render(web.render(route, webs[0]), carts), Browsers()
    for path, canary, weight in 2 * [("/shop", CANARY, 20), ("/cart", "cart-canary", 30)]:
        browsers.visit(both, path=path)
        assert browsers.on(canary) == weight
    assert {len(jar) for jar, _ in browsers.parts} == {len(NEW) + 2}
    assert web.strip(web.render(both, webs[1])) == cart.render(route, carts)
    assert cart.strip(both) == web.render(route, webs[0])


def served_by(controller):
    return http_route() | {"status": {"parents": [{"controllerName": controller}]}}


SETS_COOKIE = [{"name": "set-cookie", "value": "a=1"}]
OWN_COOKIE = {"sticky": {"cookie": {"name": "own"}}}
NO_COOKIES = {"route": [builders.destination()], "headers": {"response": {"remove": ["Set-Cookie"]}}}


@pytest.mark.parametrize(
    ("route", "words"),
    [
        (served_by("gateway.k8s.aws/alb"), "cannot set a cookie for one backend"),
        (served_by("gateway.nginx.org/nginx-gateway-controller"), "cannot set a cookie for one backend"),
        (http_route(rule(filters=[response_filter(set=SETS_COOKIE)])), "make it add the header"),
        (http_route(rule(backend(filters=[response_filter(add=SETS_COOKIE)]))), "move that to its rule"),
        (builders.virtual_service(NO_COOKIES), "make it add the header"),
        (
            routers.ingress_route(routers.traefik_rule("Path(`/`)", backend(), backend("old"))),
            "TraefikService",
        ),
        (routers.ingress_route(routers.traefik_rule("Path(`/`)", backend(**OWN_COOKIE))), "of its own"),
        (routers.traefik_service(**OWN_COOKIE), "its own sticky"),
    ],
)
def test_a_route_that_cannot_carry_it_is_named_at_apply(route, words):
    (found,) = findings(rollout(routing=ROUTINGS[route["kind"]], sticky={}), route)
    assert words in found and "remove sticky" in found


def test_a_route_that_is_left_out_and_would_take_stables_cookie_away_is_named():
    def found(route, other, routing=None):
        plan = rollout(routing=routing or ROUTINGS[route["kind"]], sticky={})
        return " ".join(findings(plan, route, other | {"metadata": {"name": "internal"}}))

    traefik, other = served_by("traefik.io/gateway-controller"), served_by("istio.io/gateway-controller")
    assert "HTTPRoute internal also names Service web" in found(traefik, traefik)
    listed = GATEWAY | {"customNetworkRefs": [routers.ref(traefik) | {"name": "internal"}]}
    assert not found(traefik, traefik, listed) and not found(other, other)
    alone = routers.ingress_route()
    weighted = routers.ingress_route(routers.traefik_rule("Path(`/`)", backend(), backend("old")))
    assert "IngressRoute internal also names" in found(alone, weighted) and not found(alone, alone)


def said(plan, severity="error"):
    return " ".join(str(each) for each in check_spec(plan, Neighbours()) if each.severity == severity)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"routing": builders.NGINX}, "can give the stable side no cookie"),
        *(
            ({"routing": {"ingress": {"name": "web", "classType": name}}}, f"cannot be expressed by {name}")
            for name in ("higress", "mse", "aliyun-alb")
        ),
        ({"routing": routers.ROUTINGS["Ingress"]}, "enable targetGroupStickinessConfig"),
        ({"routing": routers.ROUTINGS["GRPCRoute"]}, "keep no cookies"),
        ({"routing": None, "steps": [{"replicas": 1}]}, "needs a route"),
        ({"routing": None, "steps": [{"replicas": 1}], "trafficRoutingRef": "all"}, "use trafficRoutings"),
        ({"sticky": {"cookieName": "a; Path=/x"}}, "is not a cookie's name"),
        ({"sticky": {"domain": "a\r\nb"}}, "is not a domain"),
        ({"sticky": {"maxAgeSeconds": 0}}, "lifetime"),
        ({"sticky": {"sameSite": "lax"}}, "write Strict, Lax or None"),
        ({"sticky": {"sameSite": "None"}}, "sticky.secure"),
        ({"sticky": {"cookieName": "__Host-a", "secure": True, "domain": "a.test"}}, "sticky.domain"),
    ],
)
def test_what_cannot_work_is_refused(options, words):
    assert words in said(rollout(**{"sticky": {}} | options))


def test_it_warns_where_it_does_less_than_it_says():
    two = [{"replicas": 1, "traffic": each} for each in ("10%", "20%")]
    for kind, routing in ROUTINGS.items():
        plan = rollout(*two, routing=routing, sticky={})
        assert not said(plan) and ("may go back" in said(plan, "warning")) == (kind == "TraefikService")
    assert "has no effect" in said(
        rollout({"replicas": 1, "matches": [builders.TESTERS]}, sticky={}), "warning"
    )


def policy(**sticky):
    return builders.thing(
        "tidegate.dev/v1alpha1", "RolloutPolicy", {"strategy": {"canary": {"sticky": sticky}}}
    )


def test_a_policy_lends_it_to_rollouts_with_a_route_but_lends_no_name():
    assert not check_policy(policy(secure=True))
    assert "belongs to one Rollout" in str(*check_policy(policy(cookieName="side")))
    for routing, lent in (GATEWAY, {"secure": True}), (None, None):
        plan = lent_to(rollout(routing=routing)["spec"], policy(secure=True))["strategy"]["canary"]
        assert plan.get("sticky") == lent


def test_under_the_label_explain_says_who_gets_it():
    def protection(*routes):
        workload, *routes = (as_stored(each, "shop") for each in (builders.deployment(), *routes))
        nginx = builders.thing(
            "networking.k8s.io/v1", "IngressClass", {"controller": "k8s.io/ingress-nginx"}, "nginx"
        )
        return protection_of(
            workload_facts(workload), Around("shop", {"web": routes}, related=[nginx]), "web", policy()
        )

    split, whole = protection(http_route()), protection(builders.ingress())
    assert split.shape == Shape.TRAFFIC and "a cookie keeps each client" in split.reason
    why, gap = whole.unprotected
    assert "no cookie" in why and "may meet both versions" in gap


def test_plan_shows_the_cookie_and_its_rules():
    steps = [{"replicas": "50%", "traffic": each} for each in ("20%", "60%")]
    first, second, last = stages(rollout(*steps, sticky={"cookieName": "side"}), http_route())
    assert first.traffic == "20% of clients to the new pods, kept by cookie side"
    assert [len(each.changes[0].after["spec"]["rules"]) for each in (first, second, last)] == [3, 4, 1]


def test_flaggers_session_affinity_is_carried_over():
    affinity = {
        "cookieName": "side",
        "primaryCookieName": "old",
        "path": "/app",
        "secure": True,
        "sameSite": "Lax",
    }
    result = converted(sessionAffinity=affinity)
    assert result.plan["sticky"] == {
        "cookieName": "side",
        "maxAgeSeconds": 86400,
        "secure": True,
        "sameSite": "Lax",
    }
    assert result.said("changed", "path") and result.said("dropped", "primaryCookieName")
    assert not said(*result.all("Rollout"))
    unused = converted(NGINX, sessionAffinity=affinity)
    assert "sticky" not in unused.plan and "no effect" in unused.said("dropped", "sessionAffinity")


COOKIE = {"series": "tg0", "weights": [20]}


def test_a_few_clients_that_all_met_stable_do_not_look_like_a_canary_that_hangs():
    def verdict(**release):
        plan, quiet = (
            checked(noTrafficTimeout="0s"),
            Counters(queries="q", time=at(0), stable=Counts(total=5)),
        )
        state = CheckStatus(verdict=Verdict.NO_DATA, comparison=Comparison(quiet=quiet))
        after = Counters(queries="q", time=at(40), stable=Counts(total=900))
        return lacks.after_reading(state, subject(plan, seconds=40, **release), after, is_parted=True).verdict

    assert (verdict(), verdict(cookie=COOKIE)) == (Verdict.FAILED, Verdict.NO_DATA)


def test_the_failed_requests_of_one_visit_count_as_one():
    def intervals_to_fail(bad, **release):
        plan = checked({"name": "errors", "compare": {"preset": "traefik-errors"}})
        judged, state = subject(plan, **release), CheckStatus()
        readings = [
            Counters(canary=Counts(bad=bad * n, total=100 * n), stable=Counts(total=400 * n))
            for n in range(6)
        ]
        for n in range(1, 6):
            state = comparison.judged(
                state, judged.spec.analysis.checks[0].compare, judged, *readings[n - 1 : n + 1]
            )
            if state.verdict == Verdict.FAILED:
                return n
        return None

    assert (intervals_to_fail(5), intervals_to_fail(5, cookie=COOKIE)) == (3, None)
    assert intervals_to_fail(30, cookie=COOKIE) == 3
