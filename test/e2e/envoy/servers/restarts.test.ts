import { expect, test } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { signalContainer } from '../../harness/consul-faults.ts';
import { inRelease } from '../../harness/operator.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { installServers, openServers, serverPods, untilServersReady } from '../../harness/servers.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';
import { storeData } from '../../servers/stored-data.ts';

const { cluster, image } = await ownCluster();

let expectDataKept: () => Promise<void>;

const addressesOf = (pods: any[]): string[] => pods.map(({ status }) => status.podIP);
const namesOf = (pods: any[]): string[] => pods.map(({ metadata }) => metadata.name);

/** kubectl's own wait can miss the end of a pod that is at once replaced under its name, and then never ends. */
async function stop(servers: any[], ...flags: string[]) {
  await inRelease(cluster, 'delete', 'pods', ...namesOf(servers), '--wait=false', ...flags);
  const isOld = ({ metadata }) => servers.some((old) => old.metadata.uid === metadata.uid);
  await eventually(async () => expect(namesOf((await serverPods(cluster)).filter(isOld))).toEqual([]), PATIENCE);
}

/** A frozen server cannot leave the cluster, so to the others its end is a crash. */
async function crash(servers: any[]) {
  await Promise.all(servers.map((server) => signalContainer(cluster, server, 'consul', 'SIGSTOP')));
  await stop(servers, '--now');
}

test('each server has its own copy of the data', async () => {
  await installServers(cluster, image);
  expectDataKept = await storeData(cluster, await openServers(cluster));
  await expectDataKept();
});

test.for([
  { how: 'stopped', end: stop },
  { how: 'killed', end: crash },
])('servers that are all $how at once come back at new addresses with the data', async ({ end }) => {
  const before = await untilServersReady(cluster);
  await end(before);

  await expectDataKept();
  const after = addressesOf(await serverPods(cluster));
  expect(after.filter((address) => addressesOf(before).includes(address))).toEqual([]);
});

test('a server that has lost its volume votes again, with the data', async () => {
  const [server] = await untilServersReady(cluster);
  const { claimName } = server.spec.volumes.find((volume) => volume.persistentVolumeClaim).persistentVolumeClaim;
  const volume = () => inRelease(cluster, 'get', 'pvc', claimName, '--output=jsonpath={.spec.volumeName}');
  const lostVolume = await volume();

  await inRelease(cluster, 'delete', 'pvc', claimName, '--wait=false');
  await crash([server]);

  await expectDataKept();
  expect(await volume()).not.toBe(lostVolume);
});
