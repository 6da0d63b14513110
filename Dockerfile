FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo xtask dist \
    && mkdir /dist \
    && tar --extract --strip-components=1 --directory /dist --file target/dist/*.tar.gz

FROM debian:bookworm-slim
# The certificates are for calls to the outside, and curl is for the health check.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 queuebridge \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /var/lib/queuebridge queuebridge \
    && install --directory --owner=10001 --group=10001 --mode=0700 /var/lib/queuebridge
COPY --from=build /dist/queuebridge /usr/local/bin/
COPY --from=build /dist/LICENSE /dist/THIRD-PARTY-NOTICES.txt /usr/share/doc/queuebridge/

USER 10001:10001
WORKDIR /var/lib/queuebridge
VOLUME /var/lib/queuebridge
# On this address the server refuses to start without keys.
ENV QUEUEBRIDGE_LISTEN=0.0.0.0:4566
ENV QUEUEBRIDGE_STORE=/var/lib/queuebridge/data
EXPOSE 4566
HEALTHCHECK --interval=5s --timeout=3s --start-period=60s \
    CMD ["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", "http://127.0.0.1:4566/health"]
ENTRYPOINT ["queuebridge"]
CMD ["serve"]
