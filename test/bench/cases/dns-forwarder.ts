import { installPrograms } from '../../support/programs.ts';
import type { BenchCase } from '../case.ts';
import { inOwnNetwork } from '../own-network.ts';

async function run() {
  await installPrograms(['coredns', 'node-24']);
  return inOwnNetwork(new URL('../relays/dns-forwarder.ts', import.meta.url));
}

export default { name: 'dns-forwarder', onRequest: true, run } satisfies BenchCase;
