import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { request } from 'node:https';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { createAuthority } from '../../support/authority.ts';
import { eventually } from '../../support/eventually.ts';
import { applied, injectPod, podWith, reviewOf } from '../../support/injection.ts';
import { rawRequest } from '../../support/raw-request.ts';
import { startWebhook } from '../../support/standalone.ts';

const JSON_TYPE = { 'content-type': 'application/json' };
let webhook: Awaited<ReturnType<typeof startWebhook>>;
beforeAll(async () => {
  webhook = await startWebhook();
});
afterAll(() => webhook.stop());

const answerTo = async (object, more?) => (await webhook.review(reviewOf(object, more))).body.response;
const deployment = ({ metadata, spec }) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: { template: { metadata, spec } },
});

/** A request whose headers have arrived and whose body has not. */
async function begin({ url, ca }, length: number) {
  const call = request(`${url}/mutate`, {
    method: 'POST',
    ca,
    agent: false,
    headers: { ...JSON_TYPE, 'content-length': length, expect: '100-continue' },
  });
  call.on('error', () => {});
  const answered = once(call, 'response').then(([response]) => response);
  answered.catch(() => {});
  await once(call, 'continue');
  return { call, answered };
}

describe.concurrent('POST /mutate', () => {
  it('answers a pod with the patch that injects it', async () => {
    const pod = podWith({ 'connect-service-upstreams': 'db:5432:dc2', 'note/é': '"\\\u2028' });
    const { status, body } = await webhook.review(reviewOf(pod));
    const { patch, ...response } = body.response;
    expect([status, { ...body, response }]).toEqual([
      200,
      {
        apiVersion: 'admission.k8s.io/v1',
        kind: 'AdmissionReview',
        response: { uid: 'review-1', allowed: true, patchType: 'JSONPatch' },
      },
    ]);
    expect(applied(pod, JSON.parse(Buffer.from(patch, 'base64').toString()))).toEqual(
      injectPod(pod, { clusterId: '' }),
    );
  });

  it("denies a pod's own mistakes with status 400 inside HTTP 200", async () => {
    expect(await answerTo(podWith({ 'connect-service-upstreams': 'db' }))).toEqual({
      uid: 'review-1',
      allowed: false,
      status: {
        status: 'Failure',
        code: 400,
        reason: 'BadRequest',
        message: expect.stringContaining('"db" has no port'),
      },
    });
  });

  it('bounds the answer to a pod with very many mistakes', async () => {
    const { status } = await answerTo(podWith({}, { containers: Array.from({ length: 1000 }, () => 1) }));
    expect(status.message.split('\n').slice(29)).toEqual([
      expect.stringContaining('spec.containers[29]'),
      'and 970 more',
    ]);
  });

  it('only warns about a workload', async () => {
    expect(await answerTo(deployment(podWith()))).toEqual({ uid: 'review-1', allowed: true });
    expect(await answerTo(deployment(podWith({ 'connect-service-port': 'x' })), { operation: 'UPDATE' })).toEqual({
      uid: 'review-1',
      allowed: true,
      warnings: [
        expect.stringMatching(
          /^Deployment\/\S+: its pods will be refused: consul.hashicorp.com\/connect-service-port: "x"/,
        ),
      ],
    });
  });

  it.each([
    ['another kind', { kind: { group: '', kind: 'ConfigMap' } }],
    ['a Pod of another group', { kind: { group: 'example.com', kind: 'Pod' } }],
    ['an update', { operation: 'UPDATE' }],
    ['a delete', { operation: 'DELETE', object: null }],
    ['a subresource', { subResource: 'ephemeralcontainers' }],
  ])('passes %s unchanged', async (_, more) => {
    expect(await answerTo(podWith(), more)).toEqual({ uid: 'review-1', allowed: true });
  });

  const good = reviewOf(podWith());
  it.each([
    ['no body', '', 400, 'the body is empty'],
    ['broken JSON', '{"secret": hunter2', 400, 'not valid JSON'],
    ['null', 'null', 400, 'expected an AdmissionReview of admission.k8s.io/v1'],
    ['an old version', { ...good, apiVersion: 'admission.k8s.io/v1beta1' }, 400, 'apiVersion:'],
    ['no request', { ...good, request: undefined }, 400, 'request:'],
    ['no uid', reviewOf(podWith(), { uid: '' }), 400, 'request.uid:'],
    ['no pod', reviewOf(podWith(), { object: [] }), 400, 'request.object: expected the Pod'],
    ['deep nesting', '['.repeat(100_000), 400, 'nested deeper than 200 levels'],
    ['a million values', `[${'0,'.repeat(1_000_000)}0]`, 413, 'more than 500000 values'],
  ])('refuses %s, saying why', async (_, body, status, message) => {
    expect(await webhook.review(body)).toMatchObject({ status, body: { message: expect.stringContaining(message) } });
  });

  it('refuses another media type, method or path', async () => {
    const { url, ca } = webhook;
    const answers = await Promise.all([
      webhook.review(good, { 'content-type': 'text/plain' }),
      rawRequest('GET', `${url}/mutate`, { ca }),
      rawRequest('GET', `${url}/`, { ca }),
    ]);
    expect(answers.map(({ status, body }) => `${status} ${body.message}`)).toEqual([
      '415 expected Content-Type: application/json',
      '405 wrong method; reviews go to POST /mutate',
      '404 no such path; reviews go to POST /mutate',
    ]);
  });
});

describe('large bodies', () => {
  it('are taken up to two objects of 3 MiB, and refused unread beyond 7', async () => {
    const large = podWith({}, { containers: [{ name: 'app', args: ['x'.repeat(3 << 20)] }] });
    expect(await answerTo(large, { oldObject: large })).toMatchObject({ allowed: true, patchType: 'JSONPatch' });
    expect((await (await begin(webhook, (7 << 20) + 1)).answered).statusCode).toBe(413);
  });

  it('share a budget, which small reviews do not need and which comes back', async () => {
    const held = await Promise.all(Array.from({ length: 6 }, () => begin(webhook, 7 << 20)));
    const medium = reviewOf(podWith({}, { containers: [{ name: 'app', args: ['x'.repeat(70_000)] }] }));
    expect((await webhook.review(medium)).status).toBe(429);
    expect(await answerTo(podWith())).toMatchObject({ allowed: true });
    for (const { call } of held) call.destroy();
    await eventually(async () => expect((await webhook.review(medium)).status).toBe(200));
  });
});

describe('operating it', () => {
  it('serves health, readiness and metrics', async () => {
    await answerTo(podWith({}, { hostNetwork: true }));
    await webhook.review('x');
    for (const path of ['healthz', 'readyz']) expect((await fetch(`${webhook.opsUrl}/${path}`)).status).toBe(200);
    const metrics = await webhook.metrics();
    expect(metrics).toContain(
      'consul_injector_admissions_total{kind="pod",outcome="skipped",reason="host-network"} 1\n',
    );
    expect(metrics).toMatch(/consul_injector_bad_requests_total\{status="400"\} [1-9]/);
  });

  it("logs each decision, and nothing of a pod's environment or a caller's token", async () => {
    const withValue = (value) => podWith({}, { containers: [{ name: 'app', env: [{ name: 'PIN', value }] }] });
    await webhook.review(reviewOf(withValue('hunter2'), { uid: 'a' }), { authorization: 'Bearer hunter2' });
    await webhook.review('{"secret": hunter2');
    await webhook.review(reviewOf(withValue(73519046), { uid: 'b' }));
    await eventually(() =>
      expect(webhook.logs().filter(({ uid }) => uid?.length === 1)).toMatchObject([
        { level: 'info', namespace: 'shop', name: 'web-1', outcome: 'injected', service: 'web' },
        { outcome: 'denied', problemsAt: ['spec.containers.0.env.0.value'] },
      ]),
    );
    expect(webhook.output.stdout + webhook.output.stderr).not.toMatch(/hunter2|73519046/);
  });

  it('finishes a request in flight after SIGTERM, and exits with 0', async () => {
    const own = await startWebhook();
    const body = JSON.stringify(reviewOf(podWith()));
    const { call, answered } = await begin(own, body.length);
    const ended = own.stop();
    await eventually(async () => expect((await fetch(`${own.opsUrl}/readyz`)).status).toBe(503));
    call.end(body);
    expect(JSON.parse((await (await answered).toArray()).join('')).response.patchType).toBe('JSONPatch');
    expect((await ended).status).toBe(0);
  });

  it('lets in only callers with a certificate from --caller-ca-file, of a listed name', async () => {
    const [trusted, other] = [await createAuthority(), await createAuthority()];
    const file = join(webhook.dir, 'callers.pem');
    await writeFile(file, trusted.caPem);
    const servers = await Promise.all(
      ['test server', 'another'].map((name) => startWebhook([`--caller-ca-file=${file}`, `--caller-subject=${name}`])),
    );
    const statusAt = async ({ url, ca }, identity) =>
      (await rawRequest('POST', `${url}/mutate`, { ca, ...identity, headers: JSON_TYPE, body: reviewOf(podWith()) }))
        .status;
    const [good, foreign] = [await trusted.issue(['a']), await other.issue(['a'])];
    const statuses = await Promise.all([
      statusAt(servers[0], good),
      statusAt(servers[0], foreign),
      statusAt(servers[0], {}),
      statusAt(servers[1], good),
    ]);
    await Promise.all(servers.map((server) => server.stop()));
    expect(statuses).toEqual([200, 403, 403, 403]);
  });
});
