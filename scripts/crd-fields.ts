/**
 * The main fields of each kind's spec, for `kubectl explain`. The injector and Consul judge the values, and the API
 * server keeps fields that are not listed here.
 */

export interface Schema {
  type?: string;
  description?: string;
  properties?: Record<string, Schema>;
  items?: Schema;
  [keyword: string]: unknown;
}

type Fields = Record<string, Schema>;

export const text = (description: string): Schema => ({ type: 'string', description });
export const integer = (description: string): Schema => ({ type: 'integer', description });
/** A number gets past the API server, so that the injector can refuse it and say what to write. */
const duration = (description: string): Schema => ({ 'x-kubernetes-int-or-string': true, description });
export const boolean = (description: string): Schema => ({ type: 'boolean', description });
export const object = (description?: string, properties?: Fields): Schema => ({
  type: 'object',
  description,
  'x-kubernetes-preserve-unknown-fields': true,
  properties,
});
const objects = (description: string, fields?: Fields): Schema => ({
  type: 'array',
  description,
  items: object(undefined, fields),
});
export const texts = (description: string): Schema => ({ type: 'array', description, items: { type: 'string' } });
const spec = (description: string, fields: Fields): Schema =>
  object(description, { ...fields, meta: object("Pairs of text to store in the entry's meta.") });

const HTTP_MATCH: Fields = {
  pathExact: text('Matches this whole path. Give at most one of the three path fields.'),
  pathPrefix: text('Matches paths that start with this.'),
  pathRegex: text('Matches paths that this RE2 expression matches whole.'),
  methods: texts('Matches any of these methods.'),
  header: objects('Matches when all these do. Each has a name, and one of exact, prefix, suffix, regex and present.'),
};
const NAMESPACE = text("With global.enableConsulNamespaces, the service's namespace; by default, the resource's own.");
const TARGET: Fields = {
  service: text("The service to send to; by default, the resource's own."),
  namespace: NAMESPACE,
  serviceSubset: text("A subset from that service's ServiceResolver."),
};
const PROXY_SETTINGS: Fields = {
  mutualTLSMode: text('strict, or permissive to accept plain connections too, which the Mesh must allow.'),
  transparentProxy: object('With dialedDirectly, callers may dial single instances by their addresses.'),
  meshGateway: object('Its mode says which mesh gateway carries calls to other datacenters: none, local or remote.'),
  expose: object('HTTP paths that the proxy serves without mutual TLS.'),
  envoyExtensions: objects('Extensions that change what Envoy is given. Each has a name and arguments.'),
};

export const SPECS: Record<string, Schema> = {
  Mesh: spec('Settings of the whole mesh. The resource must be named mesh.', {
    transparentProxy: object('With meshDestinationsOnly, transparent proxies refuse calls that leave the mesh.'),
    allowEnablingPermissiveMutualTLS: boolean('Lets services set mutualTLSMode to permissive.'),
    tls: object('TLS versions and cipher suites, for incoming and for outgoing connections.'),
    http: object('How proxies normalise requests, and whether they pass on client certificates in a header.'),
    peering: object('With peerThroughMeshGateways, the servers reach their peers through mesh gateways.'),
  }),
  ProxyDefaults: spec('Defaults for every proxy. The resource must be named global.', {
    config: object(
      "The proxies' own settings. Keys are passed on as they are written. Set a protocol by name, in a ServiceDefaults: here it would apply to databases too.",
    ),
    accessLogs: object("Envoy's access logs: whether they are on, where they go and their format."),
    ...PROXY_SETTINGS,
  }),
  JWTProvider: spec('An issuer of JSON Web Tokens that intentions can require.', {
    issuer: text("What a token's iss claim must be."),
    audiences: texts("A token's aud claim must hold one of these."),
    jsonWebKeySet: object('The keys that verify tokens: local (jwks in base64, or filename) or remote (uri).'),
    locations: objects('Where a request carries its token: a header, a queryParam or a cookie.'),
    forwarding: object('Its headerName passes the verified payload on to the app.'),
    clockSkewSeconds: integer("How far a token's times may be off; 30 by default."),
  }),
  ServiceDefaults: spec('Settings of the service that the resource is named after.', {
    protocol: text(
      "tcp, http, http2 or grpc. Routers, splitters and intentions with permissions need more than tcp. With any but tcp, Envoy ends requests after 15s unless localRequestTimeoutMs and the ServiceResolver's requestTimeout are set.",
    ),
    upstreamConfig: object('Limits, timeouts and health checks for its own calls: defaults, and overrides by name.'),
    destination: object('The addresses and port of a service outside the mesh, behind a terminating gateway.'),
    maxInboundConnections: integer('The most connections that each instance takes at once.'),
    localConnectTimeoutMs: integer('How long the proxy waits to connect to its app.'),
    localRequestTimeoutMs: integer("How long the proxy waits for its app's answer."),
    ...PROXY_SETTINGS,
  }),
  ServiceResolver: spec('Which instances answer for the service that the resource is named after.', {
    subsets: object('Named groups of instances, each chosen by a filter such as Service.Meta.version == v2.'),
    defaultSubset: text('The subset for calls that name none.'),
    redirect: object('Sends every call to another service, subset, datacenter or peer.', TARGET),
    failover: object('By subset, or "*" for all: where calls go when no instance is healthy.'),
    connectTimeout: duration('How long a caller waits for a connection, such as 5s.'),
    requestTimeout: duration('How long a caller waits for an HTTP answer, such as 15s.'),
    loadBalancer: object('How callers choose among the instances.'),
  }),
  ServiceSplitter: spec('Divides the requests for the service that the resource is named after.', {
    splits: objects('The shares, whose weights total 100.', {
      weight: { type: 'number', description: 'The percentage of requests, to two decimals.' },
      ...TARGET,
    }),
  }),
  ServiceRouter: spec('Routes the requests for the service that the resource is named after.', {
    routes: objects('The first route that matches is taken. Other requests go to the service itself.', {
      match: object('Which requests take this route; all, if left out.', {
        http: object('All of these must match.', HTTP_MATCH),
      }),
      destination: object('Where the requests go, and how they are retried.', {
        ...TARGET,
        prefixRewrite: text('Replaces the part of the path that matched. If left out, the path stays whole.'),
        requestTimeout: duration('The limit for a request with all its retries, such as 10s.'),
        numRetries: integer('How often a failed request is tried again.'),
        retryOnConnectFailure: boolean('Retries when no connection could be made.'),
        retryOnStatusCodes: { type: 'array', description: 'Retries on these statuses.', items: { type: 'integer' } },
      }),
    }),
  }),
  ServiceIntentions: spec('Who may call one service. All the intentions for a destination go in one resource.', {
    destination: object('The service that is called.', {
      name: text('Its name, or "*" for all; with namespaces on, for all of this namespace. It cannot be changed.'),
      namespace: text('Only that of the resource, or "*" with the name "*" for the whole mesh.'),
    }),
    sources: objects('The callers. An exact name counts before "*".', {
      name: text('The name of the caller, or "*" for all; with namespaces on, for all of one namespace.'),
      namespace: text('With namespaces on, that of the caller, or "*" for all. By default, that of the resource.'),
      peer: text('The cluster peer that the caller is in.'),
      action: text('allow or deny, for whole connections. Give either this or permissions.'),
      permissions: objects('Rules for single requests; the first that matches decides. They need an HTTP protocol.', {
        action: text('allow or deny.'),
        http: object('All of these must match.', HTTP_MATCH),
      }),
      description: text('A note for people.'),
    }),
    jwt: object('The JWTProviders whose token a request must carry.'),
  }),
  IngressGateway: spec('What the ingress gateway of this name lets into the mesh. It does not run the gateway.', {
    listeners: objects('The ports that the gateway listens on.', {
      port: integer('The port.'),
      protocol: text("tcp, http, http2 or grpc. It must be its services' protocol."),
      services: objects('The services behind the port, each with a name and, for HTTP, hosts.'),
    }),
    tls: object('TLS for all listeners.'),
    defaults: object("Limits on the gateway's connections to each service."),
  }),
  TerminatingGateway: spec(
    'The outside services behind the terminating gateway of this name. The chart runs the gateway.',
    {
      services: objects('Each has a name and, for TLS to it, caFile, certFile, keyFile and sni.'),
    },
  ),
  ExportedServices: spec('The services that cluster peers may call. The resource must be named default.', {
    services: objects('The services to export.', {
      name: text('A service, or "*" for all.'),
      consumers: objects('Who gets the service. Each names a peer.'),
    }),
  }),
};
