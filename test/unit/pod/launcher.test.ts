import { rmSync, writeFileSync } from 'node:fs';
import { afterAll, describe, expect, test } from 'vitest';
import { POD_ENV, POD_FILES } from '../../../src/mesh/pods/contract.ts';
import { OWN_FILES } from '../../../src/pod/volume/pod-volume.ts';
import { freePort } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';
import { podFolder } from '../../support/pod-sandbox.ts';
import { commandOf, descendantsOf } from '../../support/process-tree.ts';

const pods: ReturnType<typeof podFolder>[] = [];
const newPod = () => pods[pods.push(podFolder()) - 1];
afterAll(async () => {
  await Promise.all(pods.map((pod) => pod.stop()));
  for (const { root } of pods) rmSync(root, { recursive: true });
});

const jwt = (claims: object) => `e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.AAAA`;

describe.concurrent('the lifecycle container', () => {
  test('runs one process, and ends with success on SIGTERM', async () => {
    const pod = newPod();
    const idle = await pod.startLifecycle({ NODE_OPTIONS: '--require /absent/agent.js' });
    expect(descendantsOf(idle.child.pid)).toEqual([pod.residentPid()]);
    expect(await idle.stop()).toEqual({ status: 0, logs: '' });
    expect(commandOf(pod.residentPid())).toBeUndefined();
  });

  test('outlives a crash of that process', async () => {
    const pod = newPod();
    const idle = await pod.startLifecycle();
    const first = pod.residentPid();
    process.kill(first, 'SIGKILL');
    await idle.logged('starting it again');
    await eventually(() => expect(descendantsOf(idle.child.pid)).toEqual([pod.residentPid()]));
    expect(pod.residentPid()).not.toBe(first);
    expect(idle.logs()).toContain('"status":137');
  });

  test('shows what the hook logs, and the hook succeeds with no Node, even when it can do nothing', async () => {
    const pod = newPod();
    const idle = await pod.startLifecycle();
    // This `node` would leave a file behind.
    writeFileSync(`${pod.root}/node`, '#!/bin/sh\n: >"$0.ran"', { mode: 0o755 });

    expect(await pod.run('pre-stop', { PATH: `${pod.root}:${process.env.PATH}` })).toEqual({ status: 0, logs: '' });
    expect(idle.logs()).toContain('nothing to undo');
    expect(pod.read('/node.ran')).toBeUndefined();
  });
});

describe.concurrent('init explains, before it calls Consul,', () => {
  const sub = 'system:serviceaccount:shop:web';
  test.each([
    ['a missing token', {}, undefined, /no service-account token/],
    ['a token that is no JWT', {}, 'text', /is not a JWT/],
    ['an expired token', {}, jwt({ sub, exp: 1 }), /expired at 1970.*\n.*clock/],
    ["another account's token", {}, jwt({ sub: `${sub}2` }), /is for .*:web2, but the service "web"/],
    ['a token that names no pod', {}, jwt({ sub }), /bound to no pod/],
    ['a pod that did not pass the webhook', { clusterId: '' }, undefined, /did not pass the injector's webhook/],
    [
      'settings that were edited',
      { services: 'web' },
      undefined,
      /CONSUL_INJECTOR_INIT is not as the injector writes it/,
    ],
  ])('%s', async (_, changes, token, message) => {
    const pod = newPod();
    if (token) pod.write(POD_FILES.accountToken, token);
    const consulAddresses = [`http://127.0.0.1:${await freePort()}`];
    const config = {
      clusterId: 'c',
      consulAddresses,
      authMethod: 'm',
      services: [{ name: 'web' }],
      timeoutMs: 50_000,
      proxyTimeoutMs: 50_000,
      ...changes,
    };
    const identity = { POD_NAME: 'web-0', POD_NAMESPACE: 'shop', POD_UID: 'u', NODE_NAME: 'n' };

    const env = { ...identity, [POD_ENV.config]: JSON.stringify(config) };
    await pod.startLifecycle(env);
    expect((await pod.run('init', env)).status).toBe(1);
    expect(pod.terminationMessage()).toMatch(message);
  });
});

test('init does not start once the hook has begun', async () => {
  const pod = newPod();
  await pod.startLifecycle();
  await pod.runHook();
  expect((await pod.run('init')).status).toBe(143);
  expect(pod.read(OWN_FILES.initState)).toBeUndefined();
});

test('an unknown command is wrong usage', async () => {
  expect(await newPod().run('sleep')).toEqual({ status: 2, logs: expect.stringContaining('usage:') });
});
