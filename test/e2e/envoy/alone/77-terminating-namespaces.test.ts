// Follows docs/tasks/terminating-gateways.md with namespaces on.
import { afterAll, expect } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { openLaptop } from '../../diagnosis/laptop.ts';
import { traceKit } from '../../diagnosis/set-ups.ts';
import { NODE_IP } from '../../harness/addresses.ts';
import { cluster, fileNamespace, test } from '../../harness/fixtures.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';
import { UPSTREAM_URL } from '../../harness/workloads.ts';
import { OUTSIDE, terminatingGuide, WITH_CONSUL_DNS } from '../../terminating/guide.ts';

const shop = await fileNamespace();
const guide = await terminatingGuide(cluster, shop);
const { arrives, traced, untilArrives } = traceKit(shop, await openLaptop(cluster));
const call = (url: string) => ({ from: 'web', url, to: OUTSIDE });

afterAll(() => guide.uninstall());

test("a caller reaches the injector's outside services, and its own namespace's, once each intention allows it", async () => {
  await guide.install({ global: { enableConsulNamespaces: true } });
  const [billing] = guide.declared;
  const service = { ...billing.spec.service, namespace: shop.name };
  const teams = { ...billing, metadata: { name: 'shop-billing' }, spec: { ...billing.spec, service } };
  const { services } = guide.gateway.spec;
  const gateway = { ...guide.gateway, spec: { services: [...services, { ...services[0], namespace: shop.name }] } };
  const [web] = await Promise.all([
    shop.startPod('web', { ...WITH_CONSUL_DNS, upstream: 'billing' }),
    guide.apply(guide.mesh, ...guide.declared, teams, gateway),
  ]);
  const [flat, destination] = ['http://billing.virtual.consul/', `http://${NODE_IP}:5443/`];

  // The team's intention opens its own billing, and not the injector's.
  expect(await arrives(call(UPSTREAM_URL))).toBe(false);
  await shop.apply(guide.allowing('billing', { name: 'web' }));
  await untilArrives(call(UPSTREAM_URL));
  for (const url of [flat, destination]) {
    expect(await arrives(call(url)), url).toBe(false);
    expect((await traced(call(url))).steps.find(({ status }) => status === 'fail')).toMatchObject({ id: 'intention' });
  }
  await expect(shop.apply(guide.gateway)).rejects.toThrow("only in the injector's namespace");

  const caller = { name: 'web', namespace: shop.name };
  await guide.apply(...['billing', 'payments', 'ledger'].map((name) => guide.allowing(name, caller)));
  for (const url of [flat, destination]) await untilArrives(call(url));
  await eventually(
    async () => expect(await guide.callInTls(web, `https://${guide.hostname}/`)).toBe(OUTSIDE),
    PATIENCE,
  );
});
