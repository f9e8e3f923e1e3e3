# Any image with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
# The cloud SDKs to include. Leave it empty for a much smaller image without cloud look-ups.
ARG EXTRAS=aws,gce,openstack
COPY . /source
RUN python3 -m venv /opt/tidegate \
    && /opt/tidegate/bin/pip install --quiet --no-cache-dir --constraint /source/requirements.lock "/source${EXTRAS:+[$EXTRAS]}" \
    && /opt/tidegate/bin/pip uninstall --quiet --yes pip setuptools

FROM ${BASE}
COPY --from=build /opt/tidegate /opt/tidegate
ENV PATH=/opt/tidegate/bin:/usr/local/bin:/usr/bin:/bin PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["tidegate"]
