"""kubectl's habits, where they need no cluster."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from tests.support import ROOT, run_tidegate
from tidegate.cli import COMMANDS, app, load_command
from tidegate.commands.options import Format, print_as
from tidegate.sandbox.programs import ensure_programs

EXAMPLE = ROOT / "manifests/examples/planned-rollout.yaml"
WITH_SCRIPTS = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run(*command):
    env = os.environ | WITH_SCRIPTS
    return subprocess.run(command, capture_output=True, text=True, env=env, check=False)


def imported_by(*args):
    log = run_tidegate(*args, env={"PYTHONVERBOSE": "1"}).stderr
    return {line.split("'")[1] for line in log.splitlines() if line.startswith("import '")}


def test_help_imports_no_command_and_no_large_library():
    modules = imported_by("--help")

    assert "tidegate.cli" in modules
    assert not modules & {"tidegate.commands", "rules", "rich", "structlog", "asyncio", "yaml", "msgspec"}


def test_an_offline_command_imports_no_other_command_and_no_cluster_client():
    modules = imported_by("lint", EXAMPLE)

    commands = {name.rpartition(".")[2] for name in modules if name.startswith("tidegate.commands.")}
    assert commands == {"lint", "options"}
    assert not modules & {"aiohttp", "cryptography", "rich", "pydantic"}


@pytest.mark.parametrize(
    ("line", "needless"),
    [
        ("controller --no-protect --only-namespaces=a", set()),
        ("rollout status deploy/web -o json", {"cryptography", "starlette", "tidegate.features"}),
    ],
)
def test_a_command_for_a_cluster_imports_no_library_that_it_does_not_use(line, needless, tmp_path):
    modules = imported_by(*line.split(), f"--kubeconfig={tmp_path / 'none'}")

    assert "cluster.api" in modules
    assert not modules & {"pydantic", "rich", "re2", "lupa", "boto3", "botocore", "google", *needless}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_lists_each_command_uncut_and_it_loads(name):
    assert COMMANDS[name][1] in CliRunner().invoke(app, ["--help"], terminal_width=78).stdout
    assert load_command(name).name == name


@pytest.mark.parametrize(
    "line",
    [
        "-n shop plan FILE",
        "-nshop plan FILE",
        "--namespace=shop plan FILE",
        "plan FILE -n shop",
        "-n other plan FILE -n shop",
        "-n shop plan -o json -- FILE",
    ],
)
def test_the_namespace_stands_anywhere_and_the_last_one_wins(line):
    words = line.replace("plan", "plan -o json").replace("FILE", shlex.quote(str(EXAMPLE)))
    done = CliRunner().invoke(app, shlex.split(words))

    assert [plan["namespace"] for plan in json.loads(done.stdout)["rollouts"]] == ["shop"]


@pytest.mark.parametrize(
    "line",
    [
        "--kubeconfig FILE --context gone rollout status web",
        "--context=gone rollout --kubeconfig=FILE status web",
        "rollout --context gone status web --kubeconfig FILE",
        "--context gone --kubeconfig FILE doctor",
    ],
)
def test_the_context_and_the_kubeconfig_stand_anywhere(line, tmp_path):
    config = tmp_path / "config"
    context = {"name": "here", "context": {"cluster": "none"}}
    config.write_text(json.dumps({"current-context": "here", "contexts": [context], "clusters": []}))

    done = CliRunner().invoke(app, [word.replace("FILE", str(config)) for word in line.split()])

    assert "gone" in str(done.exception)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("-n shop rolout status", "Did you mean 'rollout'"),
        ("-n shop rollout", "Follow and drive"),
        ("-n shop rollout stats web", "Did you mean 'status'"),
        ("--context prod lint x", "No such option: --context"),
    ],
)
def test_a_wrong_line_names_the_wrong_word(line, said):
    done = CliRunner().invoke(app, line.split())

    assert (done.exit_code, said in done.output) == (2, True), done.output


@pytest.mark.parametrize("command", ["lint", "plan"])
def test_yaml_holds_what_json_does(command):
    files = [str(EXAMPLE), str(ROOT / "manifests/examples/refused-rollout.yaml")]
    as_json, as_yaml = (CliRunner().invoke(app, [command, *files, "-o", o]).stdout for o in ("json", "yaml"))

    assert as_yaml.startswith("version: 1\n")
    assert yaml.safe_load(as_yaml) == json.loads(as_json)


def test_kubectl_reads_a_yaml_stream_back_as_the_same_text(capsys, tmp_path):
    texts = ["y", "No", "1e3", "0o17", "089", "1_000", "null", "a\nb\n", " a \n", "\x1b[2J", "é", "1:30", "="]
    texts += ["Бот 👩\u200d💻", "a\u202eb", "a\x85b\n", "\u2028", "\ufeffa", "a\xa0", "é\n\té\n"]
    data = {f"key{number}": text for number, text in enumerate(texts)}
    for name in "ab":
        value = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
        print_as(Format.yaml, value, stream=True)
    printed = capsys.readouterr().out
    (tmp_path / "both.yaml").write_text(printed)

    kubectl = ensure_programs() / "kubectl"
    done = run(kubectl, "label", "--local", "-f", tmp_path / "both.yaml", "a=b", '-ojsonpath={.data}{"\\n"}')

    assert [json.loads(line) for line in done.stdout.split("\n")[:-1]] == [data, data], done.stderr
    assert "Бот 👩\u200d💻" in printed and not set(printed) & set("\x1b\x85\u2028\u202e")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("roll", "rollout"),
        ("-n shop rollout appr", "approve"),
        ("lint --str", "--strict"),
        ("lint -o y", "yaml"),
    ],
)
def test_bash_completes_commands_flags_and_values(line, offered):
    script = f"""source <(tidegate completion bash)
        COMP_WORDS=(tidegate {line}) COMP_CWORD={len(line.split())}
        _tidegate_completion tidegate; echo "${{COMPREPLY[@]}}" """

    assert run("bash", "-c", script).stdout.split() == [offered]


def test_kubectl_runs_the_plugin_and_passes_its_exit_code_on():
    kubectl = ensure_programs() / "kubectl"

    refused = run(kubectl, "tidegate", "-n", "shop", "lint", ROOT / "manifests/examples/refused-rollout.yaml")

    assert (refused.returncode, "checked" in refused.stdout) == (1, True), refused.stderr
    assert run(kubectl, "tidegate", "--help").stdout.startswith("Usage: kubectl tidegate ")


def test_kubectl_completes_the_plugins_commands_and_leaves_files_to_the_shell():
    kubectl = ensure_programs() / "kubectl"

    commands = run(kubectl, "__complete", "tidegate", "rollout", "appr").stdout.splitlines()

    assert [line.split("\t")[0] for line in commands] == ["approve", ":4"]
    assert run(kubectl, "__complete", "tidegate", "lint", "").stdout == ":0\n"
