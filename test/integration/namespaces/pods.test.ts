import { expect, it } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { podWith } from '../../support/injection.ts';
import { startMesh } from '../owners/fixture.ts';

const UPSTREAMS = 'consul.hashicorp.com/connect-service-upstreams';

it.for([true, false])('pods register under their namespace, with ACLs %s', { timeout: 180_000 }, async (acls, test) => {
  const mesh = await startMesh({ acls });
  test.onTestFinished(() => mesh.stop());
  const flags = ['--enable-consul-namespaces', '--flat-namespace=platform'];
  if (acls) expect(await mesh.aclInit(...flags)).toMatchObject({ status: 0 });
  await mesh.serve(...flags);

  for (const namespace of ['staging', 'prod']) {
    await mesh.cp.createNamespace(namespace);
    await mesh.createService(namespace, 'web');
    const pod = await mesh.runPod(namespace, 'web');
    expect(await mesh.answering(`web--${namespace}`)).toEqual([namespace]);
    expect((await mesh.eventIn(namespace, 'Registered')).message).toBe('Registered in Consul as web');

    await mesh.annotate(namespace, `pods/${pod.metadata.name}`, {
      [UPSTREAMS]: 'db:1234,db.shop:1235,vm.platform:1236',
    });
    await eventually(async () => {
      const [{ ServiceProxy }] = await mesh.consul.ok('GET', `/v1/catalog/connect/web--${namespace}`);
      const names = ServiceProxy.Upstreams.map(({ DestinationName }) => DestinationName);
      expect(names).toEqual([`db--${namespace}`, 'db--shop', 'vm']);
    });
  }
  expect(await mesh.answering('web')).toEqual([]);

  const annotations = {
    'connect-service': 'shop,admin',
    'connect-service-port': '8080,9090',
    'transparent-proxy': 'false',
  };
  for (const account of ['shop', 'admin']) await mesh.cp.createAccount('prod', account);
  const twoServices = podWith(
    annotations,
    { serviceAccountName: 'shop', nodeName: 'node-a' },
    { name: 'two', labels: {} },
  );
  await mesh.reportReady(await mesh.cp.ok('POST', `${mesh.home('prod')}/pods`, twoServices));
  await eventually(async () => {
    expect(await Promise.all(['shop--prod', 'admin--prod'].map(mesh.answering))).toEqual([['prod'], ['prod']]);
  });
});
