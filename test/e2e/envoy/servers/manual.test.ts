// Follows the pages of docs/start/, and the tasks that build on them. Each test goes on from the one before.
import { expect, test } from 'vitest';
import { installPrograms, programPath } from '../../../support/programs.ts';
import { NODE_IP } from '../../harness/addresses.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { loadImage } from '../../harness/program-image.ts';
import { CONSUL_IMAGE, nameOf } from '../../harness/test-images.ts';
import { openReader } from '../../manual/reader.ts';

const { cluster, image } = await ownCluster({ nodeCount: 1 });

// With no registry, the pages' images are made from this machine's programs.
await installPrograms(['redis-server', 'redis-cli', 'traefik']);
await Promise.all([
  loadImage(cluster, 'docker.io/library/busybox:1.37', { busybox: true }),
  loadImage(cluster, 'docker.io/library/redis:8', {
    busybox: true,
    programs: { 'redis-server': programPath('redis-server'), 'redis-cli': programPath('redis-cli') },
  }),
  loadImage(cluster, 'docker.io/library/traefik:v3.6', {
    // `true` brings along the loader, which ldd does not list for this build of Traefik.
    programs: { traefik: programPath('traefik'), true: '/bin/true' },
    config: { Entrypoint: ['traefik'] },
  }),
]);
const { follow, shell, untilShown } = await openReader(cluster, image, { global: { image: nameOf(CONSUL_IMAGE) } });

const fromClient = (namespace: string, command: string) =>
  `kubectl -n ${namespace} exec deployment/client -c client -- ${command}`;

test('one install gives a mesh in which doctor finds no fault', async () => {
  const printed = await follow('docs/start/install.md');
  // Unlike a published image, the proxy's image here has no version in its tag.
  expect(printed.match(/^(FAILED|UNKNOWN).*\n.*/gm)).toEqual([
    expect.stringMatching(/^UNKNOWN +consul-version: .*\n.* the tag of \S+ names no version$/),
  ]);
});

test('staging and prod run from the same files, and apart', async () => {
  expect(await follow('docs/start/staging-and-prod.md')).not.toContain('Warning');
});

test("the database replicates, and staging's does not have prod's data", async () => {
  await follow('docs/start/database.md');
  const inStaging = 'kubectl -n staging exec -i deployment/api-v1 -c api -- nc db 6379';
  await untilShown(`printf 'EXISTS greeting\\r\\nQUIT\\r\\n' | ${inStaging}`, ':0');
});

test('the canary takes a tenth of the requests, and then all', async () => {
  const parts = (text: string) => text.split('## Finish the release');
  await follow('docs/start/canary.md', (text) => parts(text)[0]);
  const answers = await shell(fromClient('prod', `sh -c 'for i in $(seq 2000); do wget -qO- http://api/; done'`));
  const [v1, v2] = ['v1', 'v2'].map((version) => answers.split(`api ${version} in prod`).length - 1);
  console.log(`Of 2,000 requests, the canary took ${v2}`);
  expect(v1 + v2).toBe(2000);
  // Five standard deviations on either side of 200.
  expect(Math.abs(v2 - 200)).toBeLessThan(67);
  await follow('docs/start/canary.md', (text) => parts(text)[1]);
  await untilShown(fromClient('staging', 'wget -qO- http://api/'), 'api v1 in staging');
});

test('a call from outside the cluster reaches prod', async () => {
  await follow('docs/start/way-in.md');
  const { spec } = await cluster.ok('GET', '/api/v1/namespaces/default/services/traefik');
  await untilShown(
    `curl -sS -H 'Host: shop.example.com' http://${NODE_IP}:${spec.ports[0].nodePort}/`,
    'api v2 in prod',
  );
});

test('a GET is retried and runs out of time, and a POST does neither', async () => {
  // `flaky` answers 503 twice for each query, and then 200.
  await shell(`kubectl -n staging exec -i deployment/api-v1 -c api -- sh <<'END'
mkdir /tmp/cgi-bin; cd /tmp/cgi-bin
cat > flaky <<'CGI'
#!/bin/sh
echo >> /tmp/tries-$QUERY_STRING
[ $(wc -l < /tmp/tries-$QUERY_STRING) -ge 3 ] && printf 'Content-Type: text/plain\\r\\n\\r\\nthird try\\n' && exit
printf 'HTTP/1.1 503 Busy\\r\\nContent-Length: 0\\r\\nConnection: close\\r\\n\\r\\n'
CGI
cat > slow <<'CGI'
#!/bin/sh
sleep 17; printf 'Content-Type: text/plain\\r\\n\\r\\nlate\\n'
CGI
chmod +x flaky slow
END`);
  expect(await follow('docs/tasks/timeouts-and-retries.md')).not.toContain('Warning');
  const call = (flags: string, path: string) => fromClient('staging', `wget -qO- ${flags} http://api/cgi-bin/${path}`);
  await untilShown(call('', 'flaky?$RANDOM$RANDOM'), 'third try');
  await untilShown(call('', 'slow'), '… 504 …');
  await untilShown(call('--post-data x', 'flaky?$RANDOM$RANDOM'), '… 503 …');
  await untilShown(call('--post-data x', 'slow'), 'late');
});

test('the NetworkPolicy draws no warning, and trace finds that it admits the call', async () => {
  expect(await follow('docs/tasks/network-policies.md')).not.toContain('Warning');
});

test('a running service goes on serving plain callers until it is made strict', async () => {
  await shell(`kubectl create namespace legacy
    for name in server client; do
      sed '/annotations:/d; /connect-inject/d; /replicas:/d' manifests/examples/$name.yaml | kubectl -n legacy apply -f -
    done
    kubectl -n legacy rollout status deployment`);
  await follow('docs/tasks/running-service.md');
  await untilShown('kubectl -n default exec outsider -- wget -qO- http://server.legacy/ || echo refused', 'refused');
  await untilShown(fromClient('legacy', 'wget -qO- http://server/'), 'hello from server-…');
});
