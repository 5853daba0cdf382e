# Any Debian image that has Node 20.19 or later, and npm, will do. The pods' launcher uses Debian's own sh and Perl.
ARG BASE=docker.io/library/node:24-slim

FROM ${BASE} AS build
WORKDIR /build
COPY package.json package-lock.json .npmrc ./
# Without scripts, since `prepare` builds the sources, which come later so that this layer stays cached.
RUN npm ci --ignore-scripts --no-audit --no-fund && npm cache clean --force
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
RUN npm run --silent build

FROM ${BASE}
LABEL org.opencontainers.image.title="consul-injector" \
      org.opencontainers.image.description="A Consul service-mesh injector for Kubernetes" \
      org.opencontainers.image.licenses="Apache-2.0"
# Under transparent proxy, init runs iptables.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends iptables \
    && rm -rf /var/lib/apt/lists/* \
    && ln -s /opt/consul-injector/dist/consul-injector.js /usr/local/bin/consul-injector \
    && ln -s /opt/consul-injector/dist/consul-injector-pod /usr/local/bin/consul-injector-pod
COPY package.json LICENSE /opt/consul-injector/
# The bundles hold their dependencies, so the image needs no node_modules.
COPY --from=build /build/dist /opt/consul-injector/dist
# Numeric, or the kubelet cannot verify `runAsNonRoot`.
USER 65532:65532
ENTRYPOINT ["consul-injector"]
CMD ["--help"]
