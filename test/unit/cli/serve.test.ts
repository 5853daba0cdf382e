import { exec } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, describe, expect, it } from 'vitest';
import { runCli, startServe } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';

const cwd = await mkdtemp(join(tmpdir(), "it's here-"));
afterAll(() => rm(cwd, { recursive: true }));

it('stands alone, whatever kubectl points at, and prints a curl line that works', async () => {
  const serve = await startServe([], { cwd, env: { KUBECONFIG: '/nonexistent', CONSUL_INJECTOR_PROXY: 'builtin' } });
  try {
    const line = await eventually(() => /^curl .*\n/m.exec(serve.output.stdout)![0]);
    const { stdout } = await promisify(exec)(line, { env: { PATH: process.env.PATH } });
    expect(atob(JSON.parse(stdout).response.patch)).toContain('"name":"consul-proxy"');
  } finally {
    await serve.stop();
  }
});

describe('start-up stops with one line', () => {
  it.each([
    [['--lisen=:1'], {}, 2, "unknown option '--lisen=:1'"],
    [['--listen=8443'], {}, 2, '--listen: "8443" is not HOST:PORT'],
    [[], { CONSUL_INJECTOR_DEFAULT_DRAIN_DELAY: '3' }, 2, 'CONSUL_INJECTOR_DEFAULT_DRAIN_DELAY: "3" is not a duration'],
    [
      ['--default-init-memory-request=1Gi'],
      {},
      2,
      '--default-init-memory-request is above --default-init-memory-limit',
    ],
    [['--caller-subject=a'], {}, 2, "--caller-subject needs a cluster's keys"],
    [['--consul-ca-file=missing.pem'], {}, 2, '--consul-ca-file: cannot use missing.pem'],
    [['--tls-cert-dir=missing'], {}, 1, '--tls-cert-dir:'],
    // With the warnings that a later Node prints unasked.
    [['--kubeconfig=missing'], { NODE_PENDING_DEPRECATION: '1' }, 1, 'missing'],
  ])('for %j %j', async (args, env, status, message) => {
    const ended = await runCli(['serve', ...args], { cwd, env });
    expect(ended).toEqual({ status, stdout: '', stderr: expect.stringMatching(/^consul-injector: .+\n$/) });
    expect(ended.stderr).toContain(message);
  });

  it('for a port in use', async () => {
    const taken = createServer().listen(0, '127.0.0.1');
    await once(taken, 'listening');
    const address = `127.0.0.1:${(taken.address() as any).port}`;
    const { status, stderr } = await runCli(['serve', `--listen=${address}`], { cwd });
    taken.close();
    expect([status, stderr]).toEqual([
      1,
      expect.stringMatching(`^consul-injector: cannot listen on ${address}: .*EADDRINUSE.*\n$`),
    ]);
  });
});
