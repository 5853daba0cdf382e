import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createAuthority } from './authority.ts';
import { startServe } from './cli.ts';
import { rawRequest } from './raw-request.ts';

/** `serve` with a certificate of its own, and a way to call it. */
export async function startWebhook(args: string[] = [], env?: Record<string, string>) {
  const dir = await mkdtemp(join(tmpdir(), 'webhook-'));
  const authority = await createAuthority();
  const { cert, key } = await authority.issue(['127.0.0.1']);
  await writeFile(join(dir, 'tls.crt'), cert);
  await writeFile(join(dir, 'tls.key'), key);
  const serve = await startServe([`--tls-cert-dir=${dir}`, ...args], { env });
  const ca = authority.caPem;
  return {
    ...serve,
    dir,
    ca,
    pid: serve.child.pid!,
    review: (body, headers = {}) =>
      rawRequest('POST', `${serve.url}/mutate`, {
        body,
        headers: { 'content-type': 'application/json', ...headers },
        ca,
      }),
    metrics: async () => (await fetch(`${serve.opsUrl}/metrics`)).text(),
    stop: async () => {
      const ended = await serve.stop();
      await rm(dir, { recursive: true, force: true });
      return ended;
    },
  };
}
