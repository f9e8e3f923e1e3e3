"""`tidegate run`, `webhook` and `controller`, whose flags are made from the settings."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import typer
import uvloop

from tidegate.errors import Failure, first_of
from tidegate.features import FEATURES
from tidegate.features.feature import Feature
from tidegate.server.logs import configure_logs
from tidegate.settings import CommonSettings, Option, WebhookSettings, options_of, read_settings


def switch_of(feature: Feature[Any]) -> Option:
    return Option("flag", feature.on_by_default, feature.summary, bool, name=feature.name.replace("-", "_"))


def grouped_options(*, webhook: bool = True) -> Iterator[tuple[str, Option]]:
    """Every server setting, with the name of its group: common, webhook, or a feature."""
    yield from (("common", option) for option in options_of(CommonSettings))
    if webhook:
        yield from (("webhook", option) for option in options_of(WebhookSettings))
    for feature in FEATURES:
        yield from ((feature.name, option) for option in (switch_of(feature), *options_of(feature.settings)))


def _parameter(option: Option) -> inspect.Parameter:
    is_flag = option.kind == "flag"
    default = str(option.default) if option.kind == "number" else option.default
    declared = typer.Option(
        default,
        f"{option.flag}/--no-{option.flag[2:]}" if is_flag else option.flag,
        envvar=option.variable,
        show_envvar=False,
        show_default=bool(option.default),
        metavar=None if is_flag else option.kind.upper(),
        help=option.help,
    )
    annotation = {"flag": bool, "list": list[str]}.get(option.kind, str)
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=declared, annotation=annotation
    )


def _command(summary: str, *, webhook: bool, controller: bool) -> Callable[..., None]:
    def command(**given: Any) -> None:
        from certs.serving import UnusableCertificate
        from tidegate.server.allocator import collect_garbage_early, keep_large_buffers_off_the_heap
        from tidegate.server.serve import Service  # other commands need no HTTP server

        given = {name: [] if value is None else value for name, value in given.items()}
        common = read_settings(CommonSettings, given)
        served = read_settings(WebhookSettings, given) if webhook else None
        if served and bool(served.url) == bool(served.service):
            raise Failure(
                "give either --url https://127.0.0.1:8443 or, inside a cluster, --service NAME", exit_code=2
            )
        chosen = [feature if given[switch_of(feature).name] else feature.when_off for feature in FEATURES]
        features = [
            (feature, read_settings(feature.settings, given))
            for feature in chosen
            if feature and (feature.observes or not common.observe)
        ]
        configure_logs(common.log_level)
        keep_large_buffers_off_the_heap()
        collect_garbage_early()
        try:
            uvloop.run(Service(common, served, controller, features).run())
        except* UnusableCertificate as group:
            raise Failure(str(first_of(group))) from None

    parameters = [_parameter(option) for _, option in grouped_options(webhook=webhook)]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = f"{summary}\n\nEach flag is also a variable: --metrics-port is TIDEGATE_METRICS_PORT."
    return command


run = _command("Run the webhook and the controller in one process.", webhook=True, controller=True)
webhook = _command("Run the webhook alone.", webhook=True, controller=False)
controller = _command("Run the controller alone.", webhook=False, controller=True)
