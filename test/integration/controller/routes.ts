import { expect } from 'vitest';
import { configMapNameOf } from '../../../src/mesh/routing/stored-route.ts';
import { eventually } from '../../support/eventually.ts';
import type { ProxiedCall } from '../../support/fault-proxy.ts';
import { formOf, readCatalog } from './catalog-history.ts';
import type { Cluster } from './fixture.ts';

/** Only Kubernetes can keep a caller on one pod, so this turns a Service's address direct. */
export const STICKY = { sessionAffinity: 'ClientIP' };
export const NOT_STICKY = { sessionAffinity: 'None', sessionAffinityConfig: null };

/** A redirected pod of the account `name`, that only a Service can put in rotation. */
export const runMeshed = (c: Cluster, podName: string, name: string, labels: object = { app: name }, options = {}) =>
  c.runPod(podName, { app: name, annotations: {}, args: [], labels, ...options });

export const routePath = (c: Cluster, name: string) => `${c.home}/configmaps/${configMapNameOf(name)}`;

export const isRouteWrite = ({ method, path }: ProxiedCall) => method !== 'GET' && path.includes('/configmaps');

/** By name, the routes that have their label. */
export async function storedRoutes(c: Cluster): Promise<Record<string, any>> {
  const { items } = await c.cp.ok('GET', `${c.home}/configmaps?labelSelector=consul-injector/route=true`);
  return Object.fromEntries(items.map(({ data }) => JSON.parse(data.route)).map((route) => [route.name, route]));
}

/** Checks that the name's stored route and the catalog have just these Services' addresses, in these forms. */
export async function expectSettled(
  c: Cluster,
  name: string,
  forms: Record<string, string | string[]>,
  story?: string,
) {
  const wanted: Record<string, string> = {};
  for (const [service, form] of Object.entries(forms)) {
    const { spec } = await c.cp.ok('GET', `${c.home}/services/${service}`);
    for (const [n, each] of [form].flat().entries()) wanted[spec.clusterIPs[n]] = each;
  }
  const { phase, addresses = [] } = (await storedRoutes(c))[name] ?? {};
  const catalog = await readCatalog(c);
  const own = catalog.filter((proxy) => proxy.name === name);
  const ips = own.flatMap(({ pod, virtual, direct }) => virtual ?? (pod ? [] : direct!));
  expect(
    {
      phase,
      stored: Object.fromEntries(addresses.map(({ ip, form }) => [ip, form])),
      catalog: Object.fromEntries(ips.map((ip) => [ip, formOf(catalog, ip)])),
    },
    story,
  ).toEqual({ phase: 'Settled', stored: wanted, catalog: wanted });
}

export const untilSettled = (...args: Parameters<typeof expectSettled>) =>
  eventually(() => expectSettled(...args), { interval: 250 });

/** A name with two pods, behind a Service of that name. */
export async function twoReplicas(c: Cluster, name: string, spec: object = {}) {
  const service = await c.createService(name, { app: name }, spec);
  const pods = [await runMeshed(c, `${name}-1`, name), await runMeshed(c, `${name}-2`, name)];
  return { service, pods };
}
