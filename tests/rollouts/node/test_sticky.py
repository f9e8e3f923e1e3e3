"""Clients that keep cookies, through each kind of route that Traefik can make sticky."""

import contextlib
import http.client
from collections import Counter
from http.cookiejar import CookieJar
from urllib.request import Request

import pytest

from tests.lab import traffic, web
from tests.lab.layout import NODE_IP, PROXY_PORT
from tests.rollouts import builders, routers
from tests.rollouts.builders import backend
from tests.rollouts.node.test_routers import Routers
from tests.support import eventually

APPS = ["httproute", "ingressroute", "traefikservice"]
CLIENTS = 40
# The page sets a cookie of the app's own. Nothing can be executed from /dev/shm.
SERVE = r"""
cd /dev/shm; busybox mkdir /programs; busybox ln -s /programs cgi-bin; true >ready
trap exit TERM
printf '#!/bin/sh\nprintf "Set-Cookie: cart=1; Path=/\\r\\n\\r\\n%s"' "$VERSION" >cgi-bin/page
busybox chmod +x cgi-bin/page; printf %s "$VERSION" >index.html
httpd -f -p 8080 & wait
"""


class Browser:
    def __init__(self, lab, host):
        self.lab, self.host, self.jar = lab, host, CookieJar()

    def get(self, path="/"):
        request = Request(f"http://{self.host}{path}")
        self.jar.add_cookie_header(request)
        connection = http.client.HTTPConnection(NODE_IP, PROXY_PORT, timeout=20)
        with traffic.inside_network_of(self.lab.pid), contextlib.closing(connection):
            connection.request("GET", path, headers={"Host": self.host, **dict(request.header_items())})
            response = connection.getresponse()
            self.jar.extract_cookies(response, request)
            assert response.status == 200
            return response.read().decode()


def test_a_client_stays_on_its_side_until_a_later_step_or_an_abort_moves_it(lab, lab_server, lab_namespace):
    site = Routers(lab, lab_namespace)
    weighted = routers.traefik_service(backend("traefikservice"), name="traefikservice")
    direct = site.ingress_route("ingressroute", backend("ingressroute"))
    routings = {
        "httproute": {"gateway": {"httpRouteName": "httproute"}},
        "ingressroute": {"customNetworkRefs": [routers.ref(direct)]},
        "traefikservice": {"customNetworkRefs": [routers.ref(weighted)]},
    }
    objects = [web.http_route(site.host("httproute"), "httproute"), direct, weighted]
    objects.append(site.ingress_route("traefikservice", {"name": "traefikservice", "kind": "TraefikService"}))
    for app in APPS:
        deployment = web.deployment(app, replicas=1)
        deployment["spec"]["template"]["spec"]["containers"][0]["command"] = ["sh", "-c", SERVE]
        steps = ({"replicas": 1, "traffic": each} for each in ("20%", "60%"))
        routing = {"service": app} | routings[app]
        plan = builders.rollout(
            *steps, routing=routing, name=app, workload={"name": app}, sticky={"sameSite": "Lax"}
        )
        objects += [deployment, web.service(app), plan]
    lab.apply(objects)
    lab.kubectl("rollout", "status", "deployment", "--timeout=120s")
    eventually(lambda: all(lab.request(site.host(app)).ok for app in APPS))
    browsers = {app: [Browser(lab, site.host(app)) for _ in range(CLIENTS)] for app in APPS}

    def sides(app, index, weight):
        """Each client loads a page, and then what that names."""
        site.until_step(app, index)
        met = [each.get("/cgi-bin/page") for each in browsers[app]]
        print(f"{app}: wanted {weight}% of {CLIENTS} clients, measured {Counter(met)}")
        assert met.count("v2") == pytest.approx(CLIENTS * weight / 100, abs=1), app
        assert all([each.get() for each in browsers[app]] == met for _ in range(3)), app
        return met

    def command(verb):
        for app in APPS:
            lab.run("tidegate", "rollout", verb, app)

    for app in APPS:
        site.until(app, lambda status: status.phase == "Healthy")
    lab.kubectl("set", "env", "deployment", *APPS, "VERSION=v2")
    first = {app: sides(app, 1, 20) for app in APPS}
    for browser in (each[0] for each in browsers.values()):
        assert sorted((each.name.partition("-")[0], each.path) for each in browser.jar) == [
            ("cart", "/"),
            ("tidegate", "/"),
        ]

    command("approve")
    second = {app: sides(app, 2, 60) for app in APPS}
    for app in ("httproute", "ingressroute"):
        assert ("v2", "v1") not in zip(first[app], second[app], strict=True), app

    command("abort")
    for app in APPS:
        site.until(
            app,
            lambda status: (
                not status.release or (status.release.task != "WithdrawTraffic" and status.release.ending)
            ),
        )
        assert {each.get() for each in browsers[app]} == {"v1"}, app
    for app in APPS:
        site.until(app, lambda status: not status.release)

    command("retry")
    for app in APPS:
        sides(app, 1, 20)
