// A pod as the first release injected it, running today's image beside a pod of today's.
import { eventually } from '../../support/eventually.ts';
import released from '../../support/released-pod.json';
import { signalContainer } from '../harness/consul-faults.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import { OTHER_RELEASE_LABEL } from '../harness/installation.ts';
import { containerStatus, PATIENCE } from '../harness/test-namespace.ts';
import { account, service } from '../harness/workloads.ts';

/** The webhook would bring the pod up to date, so it is made where the webhook does not look. */
const unwatched = await fileNamespace({ [OTHER_RELEASE_LABEL]: 'released' });

test.override({ namespaceLabels: { 'consul.hashicorp.com/transparent-proxy': 'true' } });

/** The stored pod with this cluster's id, and the image and CA of a pod that was injected here. */
async function releasedPod(name: string, current: any) {
  const { metadata } = await cluster.ok('GET', '/api/v1/namespaces/kube-system');
  const { image, env } = current.spec.initContainers.find((each) => each.name === 'consul-lifecycle');
  const text = JSON.stringify(released.injected)
    .replaceAll('e2e.test/consul-injector:released', image)
    .replaceAll('released', name)
    .replaceAll('shop.svc', `${unwatched.name}.svc`)
    .replaceAll('0c1d2e3f-0000-4000-8000-000000000001', metadata.uid)
    .replaceAll('0c1d2e3f', metadata.uid.slice(0, 8))
    .replace('"CA"', JSON.stringify(env.find((variable) => variable.name === 'CONSUL_CACERT_PEM').value));
  return JSON.parse(text);
}

test('it passes its probes, calls and is called, also after its lifecycle container restarts', async ({
  namespace,
  consul,
  expect,
}) => {
  const [oldName, newName] = ['old', 'new'].map(namespace.unique);
  await consul.setIntention(oldName, newName, 'allow');
  await consul.setIntention(newName, oldName, 'allow');
  const current = await namespace.startPod(newName);
  await unwatched.apply(account(oldName), service(oldName), await releasedPod(oldName, current));
  const old = await unwatched.untilReady(oldName);
  expect(old.spec.dnsConfig.nameservers[0]).toBe('127.0.0.1');

  const [{ ServiceProxy }] = await consul.ok('GET', `/v1/catalog/connect/${oldName}`);
  expect(ServiceProxy.Expose.Paths).toMatchObject([{ ListenerPort: 20300, Path: '/healthz' }]);
  expect(await eventually(() => namespace.call(current, `http://${oldName}.${unwatched.name}/`), PATIENCE)).toBe(
    oldName,
  );
  for (const host of [`${newName}.${namespace.name}`, `${newName}.virtual.consul`]) {
    expect(await eventually(() => unwatched.call(old, `http://${host}/`), PATIENCE)).toBe(newName);
  }

  await signalContainer(cluster, old, 'consul-lifecycle', 'SIGKILL');
  await eventually(async () => {
    expect(containerStatus(await unwatched.getPod(oldName), 'consul-lifecycle').restartCount).toBe(1);
    expect((await cluster.get(`http://${old.status.podIP}:20700/0`)).status).toBe(200);
  }, PATIENCE);
});
