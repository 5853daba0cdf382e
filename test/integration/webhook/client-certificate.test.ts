import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { createAuthority } from '../../support/authority.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { podWith } from '../../support/injection.ts';
import { type Installation, installChart } from '../../support/installation.ts';
import { startWebhook } from '../../support/standalone.ts';

const NAME = 'test server';
const [trusted, other] = [await createAuthority(), await createAuthority()];
const good = await trusted.issue(['a']);
/** The API server picks its credential by the webhook's address, so each of these gets a webhook of its own. */
const REFUSED = [
  { id: 'none', cause: /the caller sent no client certificate; the injector's --caller-ca-file asks for one/ },
  {
    id: 'foreign',
    identity: await other.issue(['a']),
    cause: /certificate of "test server", issued by "test CA .*", does not lead to a root CA in .* --caller-ca-file/,
  },
  { id: 'expired', identity: await trusted.issue(['a'], { validForMs: -60_000 }), cause: /certificate .* has expired/ },
  { id: 'unlisted', identity: good, subject: 'another', cause: /"test server" is not among .* --caller-subject/ },
];

let dir: string;
let cp: ControlPlane;
let installation: Installation;
const webhooks: Record<string, Awaited<ReturnType<typeof startWebhook>>> = {};

async function write(name: string, content: string | object) {
  await writeFile(join(dir, name), typeof content === 'string' ? content : JSON.stringify(content));
  return join(dir, name);
}

const userWith = async (id: string, identity?: typeof good) =>
  identity
    ? {
        'client-certificate': await write(`${id}.crt`, identity.cert),
        'client-key': await write(`${id}.key`, identity.key),
      }
    : {};

beforeAll(async () => {
  dir = await mkdtemp(join(tmpdir(), 'client-certificate-'));
  const caFile = await write('ca.crt', trusted.caPem);
  const users = await Promise.all(
    REFUSED.map(async ({ id, identity, subject = NAME }) => {
      webhooks[id] = await startWebhook([`--caller-ca-file=${caFile}`, `--caller-subject=${subject}`]);
      return { name: new URL(webhooks[id].url).host, user: await userWith(id, identity) };
    }),
  );
  users.push({ name: '*', user: await userWith('good', good) });
  const apiVersion = 'apiserver.config.k8s.io/v1';
  const kubeConfigFile = await write('callers', { apiVersion: 'v1', kind: 'Config', users });
  const configuration = { apiVersion, kind: 'WebhookAdmissionConfiguration', kubeConfigFile };
  const plugins = [{ name: 'MutatingAdmissionWebhook', configuration }];
  const admission = await write('admission', { apiVersion, kind: 'AdmissionConfiguration', plugins });
  cp = await startControlPlane({ apiServerArgs: [`--admission-control-config-file=${admission}`] });

  await cp.ok('POST', `/api/v1/namespaces/${await cp.createNamespace('consul-injector')}/secrets`, {
    metadata: { name: 'caller-ca' },
    stringData: { 'ca.crt': trusted.caPem },
  });
  const callers = { subjects: [NAME], caCert: { secretName: 'caller-ca', secretKey: 'ca.crt' } };
  installation = await installChart(cp, { values: { callers } });
  await cp.createAccount('default', 'web');
});
afterAll(async () => {
  await Promise.all([installation, ...Object.values(webhooks)].map((server) => server?.stop()));
  await cp?.stop();
  await rm(dir, { recursive: true });
});

const create = (pod: object) => cp.request('POST', '/api/v1/namespaces/default/pods?dryRun=All', pod);

describe.concurrent('a real API server that proves who it is with a client certificate', () => {
  it("has its pods injected, under the chart's callers.caCert", async () => {
    const { status, body } = await create(podWith());
    expect([status, body.spec.initContainers.length]).toEqual([201, 3]);
    expect(installation.replicas[0].child.spawnargs).toContainEqual(expect.stringMatching(/^--caller-ca-file=./));
  });

  it.each(REFUSED)("$id: is refused, with the cause in the user's error and in our log", async ({ id, cause }) => {
    const { url, ca, logs } = webhooks[id];
    const labels = { credential: id };
    await cp.ok('POST', '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations', {
      metadata: { name: id },
      webhooks: [
        {
          name: `${id}.callers.test`,
          clientConfig: { url: `${url}/mutate`, caBundle: btoa(ca) },
          objectSelector: { matchLabels: labels },
          rules: [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['pods'] }],
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
        },
      ],
    });
    const message = await eventually(async () => {
      const { body } = await create(podWith({}, {}, { labels, annotations: {} }));
      expect(body.message).toContain(`failed calling webhook "${id}.callers.test"`);
      return body.message;
    });
    expect(message).toMatch(cause);
    await eventually(() =>
      expect(logs()).toContainEqual(expect.objectContaining({ cause: expect.stringMatching(cause) })),
    );
  });
});
