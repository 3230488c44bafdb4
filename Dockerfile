FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends npm
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo install --locked --path crates/firn --root /firn

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --system firn && install --directory --owner firn /var/lib/firn
COPY --from=build /firn/bin/firn /usr/local/bin/firn
USER firn
ENV FIRN_HOME=/var/lib/firn
ENTRYPOINT ["firn"]
