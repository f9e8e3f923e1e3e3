PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install --no-compile
# Most tests wait on a cluster, so more workers than cores pay off.
WORKERS ?= 6
# The install compiles nothing, so without cached bytecode each process would start four times slower.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lag-test upgrade-test charts-test versions-test enforcement-test argocd-test flux-test lint bench generate lock

demo: .venv/ready
	$(BIN)/tidegate demo $(ARGS)

test: .venv/ready
	$(BIN)/pytest -n $(WORKERS) $(ARGS)

# Finds races, in the product and in the tests. Its delays are random, so CI leaves it out.
lag-test: .venv/ready
	$(BIN)/python -m pytest -p tests.lag.plugin -n $(WORKERS) $(or $(ARGS),-k control_plane)

# The part of `make test` that starts releases from git history, and upgrades them to the working tree.
upgrade-test: .venv/ready
	$(BIN)/pytest -n 2 tests/compatibility tests/server/control_plane/test_upgrade.py $(ARGS)

# What depends most on the version of Kubernetes or Helm. KUBERNETES and HELM name versions on conda-forge.
VERSIONS_TESTS := tests/installation/control_plane/test_least_privilege.py tests/pipelines/control_plane/test_helm.py \
	tests/snapshots/control_plane/test_rights.py \
	$(addprefix tests/rollouts/control_plane/test_,steps.py pod_drain.py stored_templates.py) \
	$(if $(filter 3%,$(HELM)),,tests/protect/control_plane/test_helm.py)
versions-test: .venv/ready
	TIDEGATE_TEST_KUBERNETES="$(KUBERNETES)" TIDEGATE_TEST_HELM="$(HELM)" \
		$(BIN)/pytest -n $(WORKERS) $(or $(ARGS),$(VERSIONS_TESTS))

# Every chart of TIDEGATE_TEST_DATA through every kind of upgrade. `make test` takes three through the main ones.
charts-test: .venv/ready
	$(BIN)/pytest tests/protect/control_plane/all_charts.py $(ARGS)

# Real packets through the policies. KUBE_ROUTER is the path of that program.
enforcement-test: .venv/ready
	TIDEGATE_TEST_KUBE_ROUTER="$(KUBE_ROUTER)" $(BIN)/pytest tests/node_ports/node/enforcement.py $(ARGS)

# ARGOCD and REDIS are the paths of those programs, and ARGOCD_SOURCE has Argo CD's CRDs and scripts.
# Its controller serves metrics on every address, so the test gets a network of its own, after the downloads.
REDIS ?= redis-server
argocd-test: .venv/ready
	$(BIN)/python -c 'from tidegate.sandbox.programs import ensure_programs; ensure_programs()'
	TIDEGATE_TEST_ARGOCD="$(ARGOCD)" TIDEGATE_TEST_ARGOCD_SOURCE="$(ARGOCD_SOURCE)" TIDEGATE_TEST_REDIS="$(REDIS)" \
		unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$@"' - \
		$(BIN)/pytest tests/pipelines/argocd.py $(ARGS)

# FLUX is a folder with source-controller, kustomize-controller and helm-controller, and their CRDs in `crds/`.
flux-test: .venv/ready
	TIDEGATE_TEST_FLUX="$(FLUX)" $(BIN)/pytest tests/pipelines/flux.py $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/ready
	$(BIN)/python -m benchmarks $(ARGS)

# After a change to a setting, a permission, a metric, the Rollout types, the chart or any other public name.
generate: .venv/ready
	$(BIN)/python -m tools.generate

lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml -o requirements.lock

.venv/ready: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(INSTALL) --quiet --constraint requirements.lock --editable '.[sandbox,aws,gce,openstack,dev]'
	touch $@
