import { fork } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { compareTargets, sendReviews } from '../admission-load.ts';
import type { BenchCase } from '../case.ts';
import { startProductionWebhook } from '../production-webhook.ts';

export default {
  name: 'admission',
  async run() {
    const { replicas, strangers, dir, stop } = await startProductionWebhook();
    await writeFile(join(dir, 'patch'), (await sendReviews(replicas, 1, 1)).patch);
    const child = fork(new URL('../bare-webhook.ts', import.meta.url), [dir]);
    const [{ port }] = await once(child, 'message');
    const bareTarget = { ...replicas, url: `https://127.0.0.1:${port}`, pid: child.pid! };
    const [same, different, bare] = await compareTargets([replicas, strangers, bareTarget]);
    child.kill();
    await stop();
    const what = `CPU per admission of a ${(JSON.stringify(replicas.pod).length / 1000).toFixed(1)} KB pod, one of many replicas`;
    const beside = { what: 'bare node:https', value: bare.cpu };
    return [
      { what, ours: same.cpu, unit: 'µs', beside, atMost: 1.5 },
      { what: "the same for a workload's first pod", ours: different.cpu, unit: 'µs', beside, atMost: 1.5 },
    ];
  },
} satisfies BenchCase;
