import { fork } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { realisticPod } from '../../support/realistic-pod.ts';
import { startWebhook } from '../../support/standalone.ts';
import { compareTargets, sendReviews } from '../admission-load.ts';
import type { BenchCase } from '../case.ts';

export default {
  name: 'admission',
  async run() {
    // As in production: ACLs, transparent proxy, Consul DNS, and a log line for each pod.
    const serve = await startWebhook(['--acls', '--cluster-dns=10.96.0.10']);
    const ours = { ...serve, pod: realisticPod() };
    await writeFile(join(serve.dir, 'patch'), (await sendReviews(ours, 1, 1)).patch);
    const child = fork(new URL('../bare-webhook.ts', import.meta.url), [serve.dir]);
    const [{ port }] = await once(child, 'message');
    const [injector, bare] = await compareTargets([
      ours,
      { ...ours, url: `https://127.0.0.1:${port}`, pid: child.pid! },
    ]);
    child.kill();
    await serve.stop();
    const what = `CPU per admission of a ${(JSON.stringify(ours.pod).length / 1000).toFixed(1)} KB pod`;
    return [
      { what, ours: injector.cpu, unit: 'µs', beside: { what: 'bare node:https', value: bare.cpu }, atMost: 1.5 },
    ];
  },
} satisfies BenchCase;
