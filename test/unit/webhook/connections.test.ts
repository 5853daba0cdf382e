import { once } from 'node:events';
import tls from 'node:tls';
import { Registry } from 'prom-client';
import { expect, it, onTestFinished } from 'vitest';
import { systemClock as clock } from '../../../src/runtime/clock.ts';
import { silentLogger as logger } from '../../../src/runtime/logger.ts';
import type { CallerCheck } from '../../../src/webhook/callers.ts';
import { WebhookMetrics } from '../../../src/webhook/metrics.ts';
import { HttpError } from '../../../src/webhook/http-error.ts';
import { startWebhook, type WebhookOptions } from '../../../src/webhook/server.ts';
import { createAuthority } from '../../support/authority.ts';
import { eventually } from '../../support/eventually.ts';
import { podWith, reviewOf } from '../../support/injection.ts';
import { rawRequest } from '../../support/raw-request.ts';

const headOf = (framing: string) =>
  `POST /mutate HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\n${framing}\r\n\r\n`;
/** As many of the largest bodies as the budget holds. */
const BUDGET = 6;
const deletionOf = (spec: object) => JSON.stringify(reviewOf(podWith({}, spec), { operation: 'DELETE' }));

const routes: WebhookOptions['routes'] = {
  '/mutate': async () => ({ kind: 'allowed', patch: [], warnings: [] }),
  '/validate': async () => ({ kind: 'denied', code: 400, problems: [{ message: 'no' }], warnings: [] }),
};

async function listening(check?: CallerCheck) {
  const { caPem: ca, issue } = await createAuthority();
  const parts = { clock, logger, metrics: new WebhookMetrics(new Registry()), callers: check && { check } };
  const webhook = await startWebhook({ ...parts, address: { host: '127.0.0.1', port: 0 }, routes });
  webhook.serve(await issue(['127.0.0.1']));
  onTestFinished(() => webhook.close());
  const headers = { 'content-type': 'application/json' };
  const body = deletionOf({ padding: 'x'.repeat(70_000) });
  return {
    connect: () =>
      tls.connect({ host: '127.0.0.1', port: Number(new URL(webhook.url).port), ca }).on('error', () => {}),
    sendLarge: (path = '/mutate') => rawRequest('POST', webhook.url + path, { body, headers, ca }),
    get: (path: string) => rawRequest('GET', webhook.url + path, { ca }),
  };
}

it('sends each path to its own handler, and names the paths in a 404 or 405', async () => {
  const { sendLarge, get } = await listening();
  const answers = [await sendLarge(), await sendLarge('/validate'), await sendLarge('/other'), await get('/validate')];
  expect(answers.map(({ status, body }) => [status, body])).toMatchObject([
    [200, { response: { allowed: true } }],
    [200, { response: { allowed: false, status: { message: 'Pod/web-1: no' } } }],
    [404, { message: 'no such path; reviews go to POST /mutate or /validate' }],
    [405, { message: 'wrong method; reviews go to POST /validate' }],
  ]);
});

it('frees the room of callers who hang up while they are being authenticated', async () => {
  let [asked, abandoned] = [0, 0];
  const { connect, sendLarge } = await listening(async ({ socket }) => {
    if (++asked > BUDGET) return;
    await new Promise((resolve) => socket.once('close', resolve));
    abandoned += 1;
  });
  const sockets = Array.from({ length: BUDGET }, connect);
  for (const socket of sockets) socket.write(headOf(`content-length: ${7 << 20}`));
  await eventually(() => expect(asked).toBe(BUDGET));
  for (const socket of sockets) socket.destroy();
  await eventually(() => expect(abandoned).toBe(BUDGET));
  expect((await sendLarge()).status).toBe(200);
});

it('frees the room of a request whose connection breaks while it waits behind another', async () => {
  const { connect, sendLarge } = await listening();
  const first = deletionOf({});
  for (let n = 0; n < BUDGET; n++) {
    const socket = connect().resume();
    socket.write(`${headOf(`content-length: ${first.length}`)}${first}${headOf('transfer-encoding: chunked')}zz\r\n`);
    await once(socket, 'close');
  }
  await eventually(async () => expect((await sendLarge()).status).toBe(200));
});

it.each([401, 403])('hangs up on a caller that it refuses with %i', async (status) => {
  const { connect } = await listening(() => Promise.reject(new HttpError(status, 'no')));
  const socket = connect();
  socket.write(`${headOf('content-length: 2')}{}`);
  expect((await socket.toArray()).join('')).toMatch(new RegExp(`^HTTP/1.1 ${status} .*connection: close`, 's'));
});
