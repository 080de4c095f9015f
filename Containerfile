# Builds the image from source, on any system with podman or docker:
#   podman build -f Containerfile -t verbscope:0.2.0 .
# With --platform linux/arm64 or linux/amd64 it cross-compiles, and so needs no emulator.
ARG BASE=debian:12

FROM --platform=$BUILDPLATFORM $BASE AS build
ARG TARGETARCH
WORKDIR /src
# Only what names the packages, so that a change to the program does not install them again.
COPY scripts/lib/packages.sh scripts/lib/
COPY scripts/lib/release/install-toolchain scripts/lib/release/
RUN scripts/lib/release/install-toolchain "$TARGETARCH"
COPY . .
# For the pinned sources, once Debian has replaced them; see docs/development/building.md.
ARG DEBIAN_MIRROR=""
RUN scripts/lib/release/build-packages "$TARGETARCH" /build TGZ
RUN mkdir -p /image/opt /image/etc/libibverbs.d && tar -C /image/opt -xf /build/packages/*.tar.gz

# The same image as deploy/image/Containerfile makes of a finished tarball.
FROM scratch
LABEL org.opencontainers.image.title="verbscope" \
      org.opencontainers.image.description="Prometheus exporter for RDMA resource use"
COPY --from=build /image /
WORKDIR /
ENV PATH=/opt/verbscope/bin TERMINFO_DIRS=/opt/verbscope/lib/verbscope/terminfo
USER 65532:65532
EXPOSE 14791
ENTRYPOINT ["/opt/verbscope/bin/verbscope"]
