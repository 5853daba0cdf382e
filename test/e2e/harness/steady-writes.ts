import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../support/eventually.ts';
import type { MeshConsul } from './mesh-consul.ts';
import { voters } from './servers.ts';
import { PATIENCE } from './test-namespace.ts';

const INTERVAL_MS = 250;

/** Writes a new key and counts the voters, four times a second. No write is retried, and none waits for another. */
export function startWrites(consul: MeshConsul) {
  const prefix = `steady-${randomUUID()}`;
  const [written, failures, voterCounts]: [string[], string[], number[]] = [[], [], []];
  const stopping = new AbortController();

  async function writeAndCount(key: string) {
    const at = new Date().toISOString();
    try {
      await consul.ok('PUT', `/v1/kv/${key}`, at);
      written.push(key);
      voterCounts.push((await voters(consul)).length);
    } catch (error) {
      failures.push(`${at} ${error.message}`);
    }
  }

  async function keepWriting() {
    const calls: Promise<void>[] = [];
    while (!stopping.signal.aborted) {
      calls.push(writeAndCount(`${prefix}/${calls.length}`));
      await sleep(INTERVAL_MS);
    }
    await Promise.all(calls);
  }
  const writing = keepWriting();

  return {
    /** Waits for the writes under way. `lostKeys` are those that Consul accepted and no longer has. */
    async stop() {
      stopping.abort();
      await writing;
      const kept = new Set(await eventually(() => consul.ok('GET', `/v1/kv/${prefix}/?keys&consistent`), PATIENCE));
      return {
        written: written.length,
        failures,
        fewestVoters: Math.min(...voterCounts),
        lostKeys: written.filter((key) => !kept.has(key)),
      };
    },
  };
}
