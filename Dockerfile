# See docs/scale.md, which also says which of these steps have been run.
ARG BASE_IMAGE=debian:bookworm-slim
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2

FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${BASE_IMAGE} AS base
ENV PATH=/opt/trajecta/env/bin:$PATH \
    LANG=C.UTF-8 \
    R_USER_DATA_DIR=/opt/trajecta/r

FROM base AS build
# Mirrors. Each tool uses its own default where none is given.
ARG DEBIAN_MIRROR
ARG MAMBA_CHANNEL_ALIAS
ARG PIP_INDEX_URL
ARG CRAN_MIRROR

RUN if [ -n "$DEBIAN_MIRROR" ]; then \
        . /etc/os-release \
        && rm -f /etc/apt/sources.list.d/* \
        && echo "deb $DEBIAN_MIRROR $VERSION_CODENAME main" > /etc/apt/sources.list; \
    fi \
    && apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates

COPY --from=micromamba /bin/micromamba /usr/local/bin/micromamba
WORKDIR /source
COPY environment.yml .
RUN micromamba create --yes --quiet --prefix /opt/trajecta/env --file environment.yml

COPY . .
RUN python -m pip install --no-cache-dir --constraint constraints.txt '.[dask,m4a]'
RUN if [ -n "$CRAN_MIRROR" ]; then \
        echo 'options(repos = c(CRAN = Sys.getenv("CRAN_MIRROR")))' > .Rprofile; \
    fi \
    && trajecta install-r

FROM base
COPY --from=build /opt/trajecta /opt/trajecta

# numba reuses a kernel only on the CPU that it was compiled for, so name one that all can run.
ARG CPU=generic
ENV NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES="" \
    NUMBA_CACHE_DIR=/opt/trajecta/kernels
RUN python -m trajecta.batch.warm_up \
    && chmod -R a+rX "$NUMBA_CACHE_DIR" \
    && useradd --uid 1000 --no-create-home --home-dir /tmp trajecta \
    && install -d -o trajecta /data

# Under any user ID, and on a read-only root, only /tmp and the results need to be writable.
ENV NUMBA_CACHE_LOCATOR_CLASSES=trajecta.batch.kernel_cache.PrivateCopy \
    HOME=/tmp
USER 1000
WORKDIR /data
RUN trajecta doctor && test "$(trajecta doctor | grep -c ' works ')" -ge 3
ENTRYPOINT ["trajecta"]
CMD ["--help"]
