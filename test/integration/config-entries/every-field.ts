export const PEM = '-----BEGIN CERTIFICATE-----\nbm90IGEgcmVhbCBvbmU=\n-----END CERTIFICATE-----\n';

/** Text that some reader of YAML takes for a number, a boolean or a line break. */
const TRICKY = [
  'on',
  '1e3',
  '0o17',
  '0X1F',
  '089',
  '1_000',
  '12:30',
  '2026-01-01',
  '~',
  '<<',
  ' a: #b ',
  'a\u2028b\u0085c',
];
const headers = { Add: { 'X-Empty': '', TTL: '5' }, Set: { 'X-From': 'on' }, Remove: ['Cookie'] };
const modifiers = { RequestHeaders: headers, ResponseHeaders: headers };
const PassiveHealthCheck = {
  Interval: '1500ms',
  MaxFailures: 3,
  EnforcingConsecutive5xx: 0,
  MaxEjectionPercent: 0,
  BaseEjectionTime: '1m',
};
const limits = { MaxConnections: 1, MaxPendingRequests: 2, MaxConcurrentRequests: 3 };
const versions = {
  TLSMinVersion: 'TLSv1_2',
  TLSMaxVersion: 'TLSv1_3',
  CipherSuites: ['TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256'],
};
const SDS = { ClusterName: 'sds', CertResource: 'edge' };
const lua = { ProxyType: 'connect-proxy', Listener: 'inbound', Script: 'function envoy_on_request(r)\n  \nend\n' };
const proxySettings = {
  Mode: 'transparent',
  TransparentProxy: { OutboundListenerPort: 15_002, DialedDirectly: true },
  MutualTLSMode: 'strict',
  MeshGateway: { Mode: 'local' },
  Expose: { Checks: true, Paths: [{ ListenerPort: 21_500, Path: '/health', LocalPathPort: 80, Protocol: 'http2' }] },
  EnvoyExtensions: [
    { Name: 'builtin/lua', Required: true, Arguments: lua, ConsulVersion: '>= 1.16', EnvoyVersion: '>= 1.26' },
  ],
};
const valueMatches = [
  { Name: 'a', Present: true },
  { Name: 'b', Exact: '0o17' },
  { Name: 'c', Regex: '\\d+' },
];
const Header = [...valueMatches, { Name: 'd', Prefix: 'no', Invert: true }, { Name: 'e', Suffix: '1e3' }];
const JWT = { Providers: [{ Name: 'remote', VerifyClaims: [{ Path: ['role'], Value: 'true' }] }] };
const remoteWith = (TLSCertificates: object) => ({
  Remote: {
    URI: 'https://login.example.com/keys',
    RequestTimeoutMs: 500,
    CacheDuration: '8760h',
    FetchAsynchronously: true,
    UseSNI: true,
    RetryPolicy: { NumRetries: 2, RetryPolicyBackOff: { BaseInterval: '250us', MaxInterval: '10s' } },
    JWKSCluster: { DiscoveryType: 'STRICT_DNS', ConnectTimeout: '3s', TLSCertificates },
  },
});
const provider = (Name: string, JSONWebKeySet: object, more = {}) => ({
  Kind: 'jwt-provider',
  Name,
  JSONWebKeySet,
  ...more,
});

/** Entries as a user of Consul Community Edition could write them by hand. Each needs only those before it. */
export const ENTRIES_WITH_EVERY_FIELD = [
  {
    Kind: 'mesh',
    TransparentProxy: { MeshDestinationsOnly: true },
    AllowEnablingPermissiveMutualTLS: true,
    ValidateClusters: true,
    TLS: { Incoming: versions, Outgoing: {} },
    HTTP: {
      SanitizeXForwardedClientCert: true,
      Incoming: {
        RequestNormalization: {
          InsecureDisablePathNormalization: true,
          MergeSlashes: true,
          PathWithEscapedSlashesAction: 'REJECT_REQUEST',
          HeadersWithUnderscoresAction: 'DROP_HEADER',
        },
      },
    },
    Peering: { PeerThroughMeshGateways: true },
  },
  {
    Kind: 'proxy-defaults',
    Name: 'global',
    Config: {
      protocol: 'http',
      Tricky: TRICKY,
      interval: 10,
      Nested: { Empty: {}, Blank: '', Ratio: 0.5, '<<': 'key' },
    },
    AccessLogs: {
      Enabled: true,
      DisableListenerLogs: true,
      Type: 'file',
      Path: '/log',
      JSONFormat: '{"a": "%START_TIME%"}',
    },
    ...proxySettings,
  },
  provider('remote', remoteWith({ TrustedCA: { InlineBytes: PEM } }), {
    Issuer: 'no',
    Audiences: TRICKY,
    Locations: [
      { Header: { Name: 'Authorization', ValuePrefix: 'Bearer ', Forward: true } },
      { QueryParam: { Name: 'token' } },
      { Cookie: { Name: 'token' } },
    ],
    Forwarding: { HeaderName: 'claims', PadForwardPayloadHeader: true },
    ClockSkewSeconds: 5,
    CacheConfig: {},
  }),
  provider('binary', remoteWith({ TrustedCA: { InlineBytes: [48, 130, 0, 255] } })),
  provider('text', remoteWith({ TrustedCA: { InlineString: PEM } })),
  provider('instance', remoteWith({ CaCertificateProviderInstance: { InstanceName: 'a', CertificateName: 'b' } })),
  provider('local', { Local: { JWKS: 'e30=' } }, { CacheConfig: { Size: 7 } }),
  {
    Kind: 'service-defaults',
    Name: 'shop',
    Protocol: 'http',
    Meta: { team: '0o17' },
    UpstreamConfig: {
      Defaults: {
        ConnectTimeoutMs: 100,
        Limits: limits,
        PassiveHealthCheck,
        BalanceOutboundConnections: 'exact_balance',
      },
      Overrides: [
        // These empty objects turn the defaults off for one upstream.
        { Name: 'db', Limits: {}, PassiveHealthCheck: {} },
        {
          Name: 'cache',
          Peer: 'other',
          Protocol: 'tcp',
          Limits: { MaxConnections: 0 },
          MeshGateway: { Mode: 'remote' },
        },
      ],
    },
    MaxInboundConnections: 10,
    LocalConnectTimeoutMs: 20,
    LocalRequestTimeoutMs: 30,
    MaxRequestHeadersKB: 96,
    BalanceInboundConnections: 'exact_balance',
    ...proxySettings,
  },
  { Kind: 'service-defaults', Name: 'outside', Destination: { Addresses: ['a.example.com'], Port: 443 } },
  { Kind: 'service-defaults', Name: 'hosted', ExternalSNI: 'b.example.com' },
  {
    Kind: 'service-resolver',
    Name: 'shop',
    DefaultSubset: 'config',
    Subsets: { config: {}, interval: { Filter: 'Service.Meta.version == "1"', OnlyPassing: true } },
    Failover: {
      '*': { Targets: [{ Service: 'spare' }, { Peer: 'other' }, { Datacenter: 'dc2' }] },
      config: { Service: 'shop', ServiceSubset: 'interval', Datacenters: ['dc2'] },
    },
    ConnectTimeout: '90s',
    RequestTimeout: '1h',
    LoadBalancer: {
      Policy: 'ring_hash',
      RingHashConfig: { MinimumRingSize: 1024, MaximumRingSize: 8_388_608 },
      HashPolicies: [
        { Field: 'cookie', FieldValue: 'a', CookieConfig: { TTL: '8760h', Path: '/' }, Terminal: true },
        { Field: 'cookie', FieldValue: 'b', CookieConfig: {} },
        { Field: 'cookie', FieldValue: 'c', CookieConfig: { Session: true } },
        { SourceIP: true },
      ],
    },
  },
  { Kind: 'service-resolver', Name: 'old', Redirect: { Service: 'shop', ServiceSubset: 'config', Datacenter: 'dc2' } },
  {
    Kind: 'service-resolver',
    Name: 'spare',
    LoadBalancer: { Policy: 'least_request', LeastRequestConfig: { ChoiceCount: 3 } },
  },
  {
    Kind: 'service-splitter',
    Name: 'shop',
    Splits: [
      { Weight: 33.33, ServiceSubset: 'config', ...modifiers },
      { Weight: 66.67 },
      { Weight: 0, Service: 'spare' },
    ],
  },
  {
    Kind: 'service-router',
    Name: 'shop',
    Routes: [
      {
        Match: {
          HTTP: { PathPrefix: '/old', CaseInsensitive: true, Header, QueryParam: valueMatches, Methods: ['GET'] },
        },
        Destination: {
          Service: 'spare',
          PrefixRewrite: '/new',
          RequestTimeout: '-1s',
          IdleTimeout: '2m',
          NumRetries: 2,
          RetryOnConnectFailure: true,
          RetryOn: ['5xx'],
          RetryOnStatusCodes: [503],
          ...modifiers,
        },
      },
      { Match: { HTTP: { PathExact: '/a' } }, Destination: {} },
      { Match: { HTTP: { PathRegex: '(?i)/b.*' } } },
      { Match: {}, Destination: { ServiceSubset: 'config' } },
    ],
  },
  {
    Kind: 'service-intentions',
    Name: 'shop',
    JWT,
    Sources: [
      { Name: '*', Action: 'deny', Description: 'Two\nlines ' },
      { Name: 'web', Peer: 'other', Action: 'allow' },
      {
        Name: 'web',
        Permissions: [
          {
            Action: 'allow',
            JWT,
            HTTP: { PathPrefix: '/', Header: [...Header, { Name: 'f', Contains: 'g', IgnoreCase: true }] },
          },
        ],
      },
    ],
  },
  {
    Kind: 'ingress-gateway',
    Name: 'ingress',
    TLS: { Enabled: true, ...versions },
    Defaults: { ...limits, PassiveHealthCheck },
    Listeners: [
      {
        Port: 8443,
        Protocol: 'http',
        TLS: { SDS },
        Services: [
          { Name: 'shop', Hosts: ['shop.example.com'], TLS: { SDS }, ...modifiers, ...limits, PassiveHealthCheck: {} },
        ],
      },
      { Port: 8080, Protocol: 'http', TLS: { Enabled: false }, Services: [{ Name: '*', Meta: { Owner: 'edge' } }] },
    ],
  },
  {
    Kind: 'terminating-gateway',
    Name: 'Egress_1',
    Services: [
      {
        Name: 'billing',
        CAFile: '/ca',
        CertFile: '/cert',
        KeyFile: '/key',
        SNI: 'c.example.com',
        DisableAutoHostRewrite: true,
      },
    ],
  },
  { Kind: 'exported-services', Name: 'default', Services: [{ Name: 'billing', Consumers: [{ Peer: 'other' }] }] },
];
