# From the repository's root: docker build -f deploy/Dockerfile -t crowdgauge:0.1.0 .
FROM python:3.11.13-slim-bookworm AS build
COPY pyproject.toml README.md deploy/constraints.txt /src/
COPY estimators /src/estimators
COPY stream /src/stream
# Every library, the builder included, has the version that constraints.txt gives it.
RUN python -m pip install --constraint /src/constraints.txt hatchling \
    && python -m venv --without-pip /opt/crowdgauge \
    && python -m pip wheel --no-deps --no-build-isolation --wheel-dir /dist /src \
    && python -m pip --python /opt/crowdgauge/bin/python install \
        --constraint /src/constraints.txt "$(ls /dist/*.whl)[avro,msk,parquet,protobuf]"

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/crowdgauge /opt/crowdgauge
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home crowdgauge \
    && install -d -o crowdgauge -g crowdgauge /var/lib/crowdgauge
VOLUME /var/lib/crowdgauge
# Compiled code fits only one kind of CPU, so the first start makes it, and the volume keeps it.
ENV PATH=/opt/crowdgauge/bin:$PATH NUMBA_CACHE_DIR=/var/lib/crowdgauge/numba
USER 10001:10001
EXPOSE 9750
ENTRYPOINT ["crowdgauge"]
CMD ["demo", "--listen", "0.0.0.0:9750"]
