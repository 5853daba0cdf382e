import type { V1HTTPIngressPath, V1Ingress, V1IngressRule } from '@kubernetes/client-node';
import { quote } from '../../runtime/errors.ts';
import type { SyncSettings } from './settings.ts';

/** Where an Ingress serves a Service, or why one of its rules gives the Service no address. */
export type IngressRoute = { service: string } & ({ address: string; port: number } | { whyUnused: string });

/** The ways to write "every path": none, a prefix, the glob of GKE and AWS, and the patterns of ingress-nginx. */
const ROOT_PATHS = new Set(['', '/', '/*', '/.*', '/(.*)', '/?(.*)']);

/** Each Service of a rule with its path, which is a root path if the Service has one. */
function pathsByService(paths: Pick<V1HTTPIngressPath, 'path' | 'backend'>[]): Map<string, string> {
  const found = new Map<string, string>();
  for (const { path = '', backend } of paths) {
    const name = backend.service?.name;
    if (name && (!found.has(name) || ROOT_PATHS.has(path))) found.set(name, path);
  }
  return found;
}

/** Only a rule for every path counts: an address and a port cannot say which path to ask for. */
export function routesOf({ metadata, spec, status }: V1Ingress, settings: SyncSettings): IngressRoute[] {
  const [balancer] = status?.loadBalancer?.ingress ?? [];
  // The default backend takes all calls of a rule with no paths, and of an Ingress with no rules.
  const rules: V1IngressRule[] = spec?.rules?.length ? spec.rules : [{}];
  const defaultPaths = spec?.defaultBackend ? [{ backend: spec.defaultBackend }] : [];
  return rules.flatMap(({ host = '', http }) => {
    const address = settings.ingressLoadBalancerIps || !host ? balancer?.ip || balancer?.hostname : host;
    const wildcard = host.replace(/^[^.]+/, '*');
    const hasTls = spec?.tls?.some(({ hosts }) => !hosts?.length || hosts.includes(host) || hosts.includes(wildcard));
    return Array.from(pathsByService(http?.paths ?? defaultPaths), ([name, path]): IngressRoute => {
      const service = `${metadata?.namespace}/${name}`;
      const unused = (why: string): IngressRoute => ({ service, whyUnused: `Ingress ${metadata?.name} ${why}` });
      if (!ROOT_PATHS.has(path)) return unused(`serves it only at the path ${quote(path)}, which Consul cannot give`);
      if (!address) return unused('has no address yet');
      if (address.startsWith('*')) return unused(`serves it at ${quote(host)}, and a wildcard is no address`);
      return { service, address, port: hasTls ? 443 : 80 };
    });
  });
}
