import type { InjectionSettings } from '../../inject/settings.ts';
import { ANNOTATION_ENTRIES, type Annotation, type PodOptions } from '../../mesh/annotations/table.ts';
import { defaultAuthMethod } from '../../mesh/catalog/names.ts';
import { parseGateways } from '../../mesh/gateways/gateway.ts';
import type { ProxyKind } from '../../mesh/pods/contract.ts';
import { SHARED_NAMES } from '../../mesh/routing/shared-names.ts';
import { oneOf, parseObjectName } from '../../mesh/values/scalars.ts';
import { InvalidValue, quote, UsageError } from '../../runtime/errors.ts';
import { VERSION } from '../../runtime/version.ts';
import type { Flag, Flags, FlagValues } from '../command.ts';
import type { ConsulDescription } from '../wiring/consul-connection.ts';
import { defaulted, flagName, optional, repeated, toggle } from './flag.ts';
import { consulNamespacesOf, NAMESPACE_FLAGS } from './namespace-flags.ts';

const PROXY_IMAGES: Record<ProxyKind, string> = {
  dataplane: 'docker.io/hashicorp/consul-dataplane:2.0.1',
  builtin: 'docker.io/hashicorp/consul:1.21',
};

function parseImage(text: string): string {
  if (/^[\w[][\w.:/@[\]-]*$/.test(text)) return text;
  throw new InvalidValue(`${quote(text)} is not an image; write [registry/]name:tag or [registry/]name@digest`);
}

const parseNamespace = (text: string): string => (text === '*' ? text : parseObjectName(text));

export function defaultFlagKey(name: string): string {
  return `default${name.charAt(0).toUpperCase()}${name.slice(1)}`;
}

function defaultFlag(annotation: Annotation, fallback: string): Flag<unknown> {
  const mayBeUnset = !('always' in annotation);
  const parse = (text: string): unknown => (text === '' && mayBeUnset ? undefined : annotation.parse(text, new Map()));
  const placeholder = /^[a-z]+$/.test(annotation.form) ? annotation.form.toUpperCase() : 'NUMBER';
  return defaulted(placeholder, parse, fallback, `For pods that do not set ${annotation.key}`);
}

const DEFAULTED = ANNOTATION_ENTRIES.filter(([, annotation]) => annotation.default !== undefined);

/** The `--default-*` flags, made from the annotation table. Their keys are computed, so their values are untyped. */
export const DEFAULT_FLAGS: Flags = Object.fromEntries(
  DEFAULTED.map(([name, annotation]) => [defaultFlagKey(name), defaultFlag(annotation, annotation.default ?? '')]),
);

/** Consul's own configuration spells a domain with a final dot. */
const parseDomain = (text: string): string => parseObjectName(text.replace(/\.$/, ''));

const GATEWAYS_FLAG = defaulted(
  'JSON',
  parseGateways,
  '[]',
  "The installation's gateways, each with its kind, name, namespace, account and port. The chart writes this",
);

export const INJECTION_FLAGS = {
  image: defaulted(
    'IMAGE',
    parseImage,
    `localhost/consul-injector:${VERSION}`,
    'Our image, for the init and lifecycle containers',
  ),
  proxy: defaulted('KIND', oneOf('dataplane', 'builtin'), 'dataplane', 'dataplane (Envoy), or builtin for development'),
  proxyImage: optional('IMAGE', parseImage, "The proxy's image", {
    shownDefault: `${PROXY_IMAGES.dataplane}, or ${PROXY_IMAGES.builtin} for builtin`,
  }),
  imagePullPolicy: optional('POLICY', oneOf('Always', 'IfNotPresent', 'Never'), 'For the injected containers'),
  imagePullSecret: repeated(
    'NAME',
    parseObjectName,
    [],
    "A Secret in each pod's namespace that pulls those images; repeatable",
  ),
  allowNamespace: repeated('NAME', parseNamespace, ['*'], 'Inject only in these namespaces; repeatable'),
  denyNamespace: repeated('NAME', parseNamespace, [], 'Never inject in these namespaces; repeatable'),
  ...NAMESPACE_FLAGS,
  sharedNames: defaulted(
    'WHO',
    oneOf(...SHARED_NAMES),
    'named',
    "Who takes a name's calls although its home Service would not send to them: named (pods that set connect-service), never or always",
  ),
  proxyLogLevel: defaulted('LEVEL', oneOf('trace', 'debug', 'info', 'warn', 'error'), 'info', "The proxies' log level"),
  proxyLogJson: toggle('The dataplane logs JSON'),
  skipServerWatch: toggle('Proxies keep to the addresses given, as for servers behind a load balancer'),
  dualStack: toggle('Proxies use ::1 for loopback, as a dual-stack Consul expects'),
  nodeAgent: toggle("The node agent redirects pods' traffic, so their init container gets no privilege"),
  consulDomain: repeated('NAME', parseDomain, ['consul'], "Consul's DNS domain, and its alt_domain; repeatable"),
  gateways: GATEWAYS_FLAG,
  ...DEFAULT_FLAGS,
};

function defaultsOf(flags: Record<string, unknown>): PodOptions {
  // Options with no default get a key too, so that every pod's options have one object shape, which V8 copies and reads
  // fast.
  const given = ANNOTATION_ENTRIES.map(([name]) => [name, flags[defaultFlagKey(name)]]);
  const defaults = Object.fromEntries(given) as PodOptions;
  for (const role of ['sidecarProxy', 'init', 'lifecycle'] as const) {
    for (const resource of ['Cpu', 'Memory'] as const) {
      const [request, limit] = [`${role}${resource}Request`, `${role}${resource}Limit`] as const;
      const isRequestGiven = defaults[request]?.text !== DEFAULT_FLAGS[defaultFlagKey(request)]?.shownDefault;
      if (isRequestGiven && (defaults[request]?.amount ?? 0) > (defaults[limit]?.amount ?? Number.POSITIVE_INFINITY)) {
        throw new UsageError(`${flagName(defaultFlagKey(request))} is above ${flagName(defaultFlagKey(limit))}`);
      }
    }
  }
  return defaults;
}

export function injectionSettings(
  flags: FlagValues<typeof INJECTION_FLAGS>,
  consul: ConsulDescription,
  { clusterId }: Pick<InjectionSettings, 'clusterId'>,
): InjectionSettings {
  return {
    clusterId,
    allowNamespaces: flags.allowNamespace,
    denyNamespaces: flags.denyNamespace,
    image: flags.image,
    proxy: flags.proxy,
    proxyImage: flags.proxyImage ?? PROXY_IMAGES[flags.proxy],
    proxyLogLevel: flags.proxyLogLevel,
    proxyLogJson: flags.proxyLogJson,
    imagePullPolicy: flags.imagePullPolicy,
    imagePullSecrets: [...new Set(flags.imagePullSecret)],
    dualStack: flags.dualStack,
    nodeAgent: flags.nodeAgent,
    consulNamespaces: consulNamespacesOf(flags),
    sharedNames: flags.sharedNames,
    consul: {
      addresses: consul.addresses,
      grpcPort: consul.grpcPort,
      tlsServerName: consul.tlsServerName,
      authMethod: consul.acls ? (consul.authMethod ?? defaultAuthMethod(clusterId)) : undefined,
      skipServerWatch: flags.skipServerWatch,
      // Read at each use, so that new pods get a CA as soon as it is added to the file.
      get caBundle() {
        return consul.caBundle();
      },
    },
    consulDomains: flags.consulDomain,
    gateways: flags.gateways,
    defaults: defaultsOf(flags),
  };
}
