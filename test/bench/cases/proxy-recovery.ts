import type { BenchCase } from '../case.ts';
import { inOwnNetwork } from '../own-network.ts';

const run = () => inOwnNetwork(new URL('../relays/proxy-recovery.ts', import.meta.url));

export default { name: 'proxy-recovery', onRequest: true, run } satisfies BenchCase;
