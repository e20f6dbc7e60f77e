# From the top of the repository: docker build -f deploy/Dockerfile -t samehand .
FROM python:3.11-slim-bookworm AS base

# Numba's cache is only for the CPU that it was made for, so the image names one. "generic" runs
# anywhere; on hosts with AVX2, --build-arg CPU=x86-64-v3 is faster.
ARG CPU=generic
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" PATH=/opt/samehand/bin:$PATH

FROM base AS build
ARG PACKAGE=.
WORKDIR /source
COPY . .
RUN python -m venv /opt/samehand \
    && pip install --no-cache-dir --constraint constraints.txt "$PACKAGE" \
    && NUMBA_CACHE_DIR=/opt/samehand/kernels python -m deploy.compile_kernels \
    && chmod -R a+rX /opt/samehand/kernels

FROM base
RUN useradd --uid 10001 --user-group --home-dir /var/lib/samehand samehand \
    && install -d -o samehand -g samehand -m 700 /var/lib/samehand
COPY --from=build /opt/samehand /opt/samehand
ENV NUMBA_CACHE_DIR=/tmp/kernels \
    SAMEHAND_STATE=/var/lib/samehand \
    SAMEHAND_CONSOLE_HOST=0.0.0.0 \
    SAMEHAND_METRICS_HOST=0.0.0.0 \
    SAMEHAND_METRICS_PORT=9470
USER 10001:10001
WORKDIR /var/lib/samehand
VOLUME /var/lib/samehand
EXPOSE 8470 9470
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9470); c.request('GET', '/readyz'); r = c.getresponse(); print(r.read().decode()); exit(r.status != 200)"]
# Numba reads no cache that it cannot write to, and the root file system may be read-only.
ENTRYPOINT ["sh", "-c", "cp -R /opt/samehand/kernels /tmp && exec samehand \"$@\"", "samehand"]
CMD ["run"]
