import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { allFrom, settledAnswersAt } from '../../harness/answers.ts';
import { cluster, fileNamespace, test } from '../../harness/fixtures.ts';
import {
  installRelease,
  OTHER_RELEASE_LABEL,
  RELEASE_NAMESPACE,
  scaleInjector,
  untilInjecting,
} from '../../harness/installation.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';
import { APP_PORT, deployment, service } from '../../harness/workloads.ts';

const RELEASE = 'without-acls';
const handedOver = { [OTHER_RELEASE_LABEL]: RELEASE };
const namespace = await fileNamespace(handedOver);

// The shared release's controller would register these pods in its own Consul too.
beforeAll(async () => {
  await scaleInjector(cluster, 0);
  await installRelease(cluster, RELEASE, {
    handover: { namespaceSelector: { matchLabels: handedOver } },
    connectInject: { replicas: 1, namespaceSelector: { matchExpressions: [] } },
    configEntries: { enabled: false },
    acls: { enabled: false },
    devConsul: { tls: { secretName: '' } },
  });
  await untilInjecting(cluster, namespace.name);
});
afterAll(async () => {
  await namespace.kubectl('delete', 'deployments,pods', '--all');
  await cluster.helm(['uninstall', RELEASE, `--namespace=${RELEASE_NAMESPACE}`, '--wait']);
  await scaleInjector(cluster);
});

test('a folder that makes a Deployment before its Service gives all replicas one name', async ({ expect }) => {
  const caller = namespace.startPod('client');
  const folder = await mkdtemp(join(cluster.folder, 'manifests-'));
  const cart = deployment('cart-app', 3, { spec: { serviceAccountName: 'default' } });
  await writeFile(join(folder, 'deployment.json'), JSON.stringify(cart));
  await writeFile(join(folder, 'service.json'), JSON.stringify(service('cart', { selector: { app: 'cart-app' } })));
  await namespace.kubectl('apply', `--filename=${folder}`);

  const [pods, client] = await Promise.all([namespace.untilRolledOut('cart-app'), caller]);
  const records = pods.map(({ metadata }) => JSON.parse(metadata.annotations['consul-injector/record']));
  expect(records.map(({ services }) => services[0].name)).toEqual(['cart', 'cart', 'cart']);
  const everyPod = pods.map(({ metadata }) => `${metadata.name}:${APP_PORT}`).sort();
  await eventually(async () => {
    expect(Object.keys(await settledAnswersAt(namespace, client, 'cart')).sort()).toEqual(everyPod);
  }, PATIENCE);

  const chosen = pods[0].metadata.name;
  await namespace.kubectl('label', 'pod', chosen, 'role=primary');
  await namespace.apply(service('cart-primary', { selector: { role: 'primary' } }));
  expect(await settledAnswersAt(namespace, client, 'cart-primary'), 'a Service for one replica').toEqual(
    allFrom(chosen),
  );
});
