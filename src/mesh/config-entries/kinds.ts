export const CONFIG_GROUP = 'consul.hashicorp.com';
export const CONFIG_API_VERSION = `${CONFIG_GROUP}/v1alpha1`;

/** One kind of resource, and the kind of config entry that it stands for. */
export interface ConfigKind {
  kind: string;
  plural: string;
  consulKind: string;
  /** The first release of Consul that has the kind. */
  since: string;
  /** The entry is about the one service that it is named after. Other kinds can affect any service. */
  isAboutService?: true;
  /** Consul has one entry of this kind, with this name. */
  onlyName?: string;
  /** The field of the spec that names the entry, in place of `metadata.name`. */
  nameField?: [parent: string, field: string];
  /** Paths in the spec that are not sent to Consul. A path passes through lists. */
  unsent?: string[];
}

export const CONFIG_KINDS: ConfigKind[] = [
  { kind: 'Mesh', plural: 'meshes', consulKind: 'mesh', since: '1.10', onlyName: 'mesh' },
  { kind: 'ProxyDefaults', plural: 'proxydefaults', consulKind: 'proxy-defaults', since: '1.5', onlyName: 'global' },
  { kind: 'JWTProvider', plural: 'jwtproviders', consulKind: 'jwt-provider', since: '1.16' },
  {
    kind: 'ServiceDefaults',
    plural: 'servicedefaults',
    consulKind: 'service-defaults',
    since: '1.5',
    isAboutService: true,
  },
  {
    kind: 'ServiceResolver',
    plural: 'serviceresolvers',
    consulKind: 'service-resolver',
    since: '1.6',
    isAboutService: true,
  },
  {
    kind: 'ServiceSplitter',
    plural: 'servicesplitters',
    consulKind: 'service-splitter',
    since: '1.6',
    isAboutService: true,
  },
  { kind: 'ServiceRouter', plural: 'servicerouters', consulKind: 'service-router', since: '1.6', isAboutService: true },
  {
    kind: 'ServiceIntentions',
    plural: 'serviceintentions',
    consulKind: 'service-intentions',
    since: '1.9',
    isAboutService: true,
    nameField: ['destination', 'name'],
    unsent: ['destination'],
  },
  { kind: 'IngressGateway', plural: 'ingressgateways', consulKind: 'ingress-gateway', since: '1.8' },
  {
    kind: 'TerminatingGateway',
    plural: 'terminatinggateways',
    consulKind: 'terminating-gateway',
    since: '1.8',
    nameField: ['deployment', 'gatewayName'],
    unsent: ['deployment', 'services.secretRef'],
  },
  {
    kind: 'ExportedServices',
    plural: 'exportedservices',
    consulKind: 'exported-services',
    since: '1.13',
    onlyName: 'default',
  },
];

export const INTENTIONS_KIND = CONFIG_KINDS.find(({ kind }) => kind === 'ServiceIntentions') as ConfigKind;

export const crdNameOf = ({ plural }: { plural: string }): string => `${plural}.${CONFIG_GROUP}`;

/** Identifies an entry. Consul takes names that differ only in case for the same. */
export const entryKey = ({ consulKind }: ConfigKind, name: string): string => `${consulKind}/${name.toLowerCase()}`;

/** Helm installs a chart's CRDs only with a new release, and never upgrades them. */
export const APPLY_CRDS = 'kubectl apply --server-side --force-conflicts -f manifests/chart/crds';
