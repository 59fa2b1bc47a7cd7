# ophostd as a sidecar: see docs/deploying.md.
FROM debian:12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends \
    gcc libc6-dev cmake ninja-build pkgconf \
    libdw-dev libffi-dev libinih-dev libjansson-dev libmsgpack-dev libnanomsg-dev \
    libseccomp-dev libsodium-dev libsystemd-dev libuv1-dev libyaml-dev opencl-c-headers
COPY . /source
RUN cmake -S /source -B /build -G Ninja && cmake --build /build && \
    DESTDIR=/stage cmake --install /build --prefix /usr/local --strip

FROM debian:12-slim
# What the plugins need. Those that come as a built library need no compiler.
ARG PLUGIN_PACKAGES="gcc libc6-dev"
RUN apt-get update && apt-get install --yes --no-install-recommends \
    libdw1 libelf1 libffi8 libinih1 libjansson4 libmsgpackc2 libnanomsg5 libsodium23 \
    libuv1 libyaml-0-2 $PLUGIN_PACKAGES && rm -rf /var/lib/apt/lists/*
COPY --from=build /stage/usr/local /usr/local
RUN ldconfig && groupadd --gid 10001 ophost && \
    useradd --uid 10001 --gid ophost --home-dir /nonexistent --shell /usr/sbin/nologin ophost && \
    install -d /etc/ophost/plugins && \
    install -d -o ophost -g ophost -m 2770 /run/ophost && \
    install -d -o ophost -g ophost -m 0700 /var/cache/ophost /var/lib/ophost

# All that the daemon writes to, so the root can be read-only.
VOLUME ["/run/ophost", "/var/cache/ophost", "/var/lib/ophost"]
ENV OPHOST_ADDRESS=/run/ophost OPHOST_CACHE=/var/cache/ophost
# Numbers, which is all that Kubernetes' runAsNonRoot can check.
USER 10001:10001
HEALTHCHECK --timeout=5s --start-period=5m CMD ["ophost", "status"]
# A container's arguments are further flags. The daemon reaps orphans, so it needs no init.
ENTRYPOINT ["ophostd", "--plugins", "/etc/ophost/plugins", "--state", "/var/lib/ophost", \
            "--group", "10001"]
