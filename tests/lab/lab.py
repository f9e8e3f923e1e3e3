"""A test's handle on a lab: programs, requests and Tidegate, all run inside it."""

import contextlib
import functools
import itertools
import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
import time
from pathlib import Path

import yaml

from tests.clusters.connection import Connection
from tests.lab import layout, traffic
from tests.lab.boot import CGROUP_CONTROLLERS
from tidegate.sandbox.programs import CONTROL_PLANE, HELM, ensure_programs

TRAEFIK = ("traefik=3.7.1",)
REPOSITORY = Path(__file__).parents[2]
SYSTEM_PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SYSTEM_PROGRAMS = ("busybox", "conntrack", "containerd", "ctr", "ip", "nft", "nsenter", "runc", "setpriv")


def why_unavailable():
    """The reason that this machine cannot run a lab, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "the node tier needs root on Linux"
    if not all(Path("/sys/fs/cgroup", name, "tasks").exists() for name in CGROUP_CONTROLLERS):
        return "the node tier needs cgroup v1"
    missing = [name for name in SYSTEM_PROGRAMS if not shutil.which(name, path=SYSTEM_PATH)]
    if not Path(layout.CNI_PLUGINS, "bridge").exists():
        missing.append("the CNI plugins")
    if missing:
        return f"the node tier needs {', '.join(missing)}: run .ci/install/node-tier"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode != 0:
        return "the node tier needs the right to create namespaces"
    return None


def programs_path():
    return ":".join(str(ensure_programs(packages)) for packages in (CONTROL_PLANE, HELM, TRAEFIK))


def wait_until(condition, what, timeout=120):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(0.2)
    return value


def child_of(pid):
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if stat.read_text().rpartition(")")[2].split()[1] == str(pid):
                return int(stat.parent.name)
    return None


class Lab:
    """Up inside a `with` block. Every program's log is in `folder`."""

    def __init__(self, folder, programs):
        self.folder = folder
        self.environment = {
            "GOGC": "400",  # Go programs trade memory for CPU time.
            "HOME": str(folder),
            "KUBECONFIG": str(folder / "admin.kubeconfig"),
            "LANG": "C.UTF-8",
            "PATH": f"{Path(sys.executable).parent}:{programs}:{SYSTEM_PATH}",
            # The environment may have another checkout installed.
            "PYTHONPATH": os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")])),
        }
        if data := os.environ.get("TIDEGATE_TEST_DATA"):
            self.environment["TIDEGATE_TEST_DATA"] = str(Path(data).resolve())
        self._ports = itertools.count(9443)

    def __enter__(self):
        with (self.folder / "boot.log").open("w") as log:
            self.keeper = subprocess.Popen(
                [sys.executable, "-m", "tests.lab.keeper", self.folder],
                cwd=REPOSITORY,
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Signals for pytest's process group must not stop the clean-up.
            )
        try:
            wait_until(self._is_up, f"the lab to start; see the logs in {self.folder}", timeout=300)
        except BaseException:
            self.__exit__()
            raise
        self.pid = child_of(child_of(self.keeper.pid))
        return self

    def __exit__(self, *_):
        self.keeper.stdin.close()
        self.keeper.wait()

    def joined(self, pid, user):
        """A handle on a lab that another process keeps, with a kubeconfig whose context is its own."""
        self.pid = pid
        own = shutil.copy(self.environment["KUBECONFIG"], self.folder / f"{user}.kubeconfig")
        self.environment["KUBECONFIG"] = str(own)
        next(self._ports)  # the shared Tidegate's
        return self

    def _is_up(self):
        assert self.keeper.poll() is None, f"{(self.folder / 'boot.log').read_text()}\nlogs: {self.folder}"
        return (self.folder / "ready").exists()

    def command(self, *arguments):
        """The command line that runs `arguments` inside the lab."""
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--pid"]
        return [*enter, "env", f"--chdir={REPOSITORY}", *map(str, arguments)]

    def run(self, *arguments, stdin=None, check=True):
        """Runs kubectl, helm, tidegate or any other program to its end."""
        result = subprocess.run(
            self.command(*arguments), input=stdin or "", env=self.environment, capture_output=True, text=True
        )
        assert not check or result.returncode == 0, f"{arguments} failed:\n{result.stdout}{result.stderr}"
        return result

    def kubectl(self, *arguments, stdin=None):
        return self.run("kubectl", *arguments, stdin=stdin).stdout

    def helm(self, *arguments):
        return self.run("helm", *arguments).stdout

    def apply(self, manifests, *flags):
        """Takes YAML text, an object or a list of objects."""
        if not isinstance(manifests, str):
            manifests = yaml.safe_dump_all(manifests if isinstance(manifests, list) else [manifests])
        return self.kubectl("apply", "--filename=-", *flags, stdin=manifests)

    def get(self, *arguments):
        """`kubectl get` as data; None if the object is not there."""
        return json.loads(self.kubectl("get", *arguments, "--output=json", "--ignore-not-found") or "null")

    def read(self, api_path):
        """An API path as data, or None. Far cheaper to poll than kubectl."""
        return self.api.read(api_path)

    @functools.cached_property
    def api(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(self.folder / "ca.crt")
        tls.load_cert_chain(self.folder / "admin.crt", self.folder / "admin.key")
        inside = functools.partial(traffic.inside_network_of, self.pid)
        return Connection(f"{layout.NODE_IP}:{layout.API_PORT}", tls, around=inside)

    def restart_api_server(self):
        """Kills it, and waits until the next one is ready."""
        self.run("busybox", "kill", "-KILL", (self.folder / "kube-apiserver.pid").read_text())
        ready = "kubectl", "get", "--raw=/readyz"
        wait_until(lambda: self.run(*ready, check=False).returncode == 0, "the API server to be back")

    def import_image(self, archive):
        self.run("ctr", "--namespace=k8s.io", "images", "import", archive)

    def request(self, host=None, **options):
        return traffic.request(self.pid, host, **options)

    def split(self, host, count=200, **options):
        return traffic.tally(self.request(host, **options) for _ in range(count))

    def load(self, host, rate=50, longest=traffic.LONGEST_LOAD_SECONDS, **options):
        return traffic.Load(functools.partial(self.request, host, **options), rate, longest)

    def tidegate(self, *flags):
        return Tidegate(self, next(self._ports), flags)


class Tidegate:
    """`tidegate run` inside a lab, ready inside a `with` block. It can be killed and started again."""

    def __init__(self, lab, port, flags):
        self.log = lab.folder / f"tidegate-{port}.log"
        self._lab = lab
        self._port = port
        self._arguments = ["run", f"--url=https://127.0.0.1:{port}", "--metrics-port=0", *flags]
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    def start(self):
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                self._lab.command("tidegate", *self._arguments),
                env=self._lab.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_until(self._is_ready, f"Tidegate to be ready; see {self.log}")

    def stop(self, how=signal.SIGTERM):
        # nsenter passes no signal on, so it goes to nsenter's child.
        if self._process.poll() is None and (pid := child_of(self._process.pid)):
            os.kill(pid, how)
        self._process.wait()

    def kill(self):
        self.stop(signal.SIGKILL)

    def _is_ready(self):
        assert self._process.poll() is None, self.log.read_text()
        unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
        return self._lab.request(path="/readyz", address="127.0.0.1", port=self._port, tls=unverified).ok
