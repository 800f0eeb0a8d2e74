# Any Debian-like image with Python 3.11 and its venv module will do.
ARG BASE_IMAGE=python:3.11.14-slim-bookworm

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY constraints.txt ./
RUN python3 -m venv /opt/adesn/venv \
 && /opt/adesn/venv/bin/pip install --only-binary :all: --requirement constraints.txt
COPY pyproject.toml README.md ./
COPY core core
COPY service service
COPY deploy/container /opt/adesn/bin
RUN /opt/adesn/venv/bin/pip install --constraint constraints.txt ".[s3]" \
 && /opt/adesn/bin/compile-kernels

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data adesn \
 && install --directory --owner adesn --group root --mode 770 /data
COPY --from=build /opt/adesn /opt/adesn
ENV PATH=/opt/adesn/bin:/opt/adesn/venv/bin:$PATH \
    ADESN_HOST=0.0.0.0 \
    ADESN_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["/opt/adesn/bin/check-health"]
ENTRYPOINT ["/opt/adesn/bin/adesn"]
CMD ["serve"]
