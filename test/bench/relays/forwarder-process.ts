// The DNS forwarder alone, for the nameserver that its argument names.
import { startDnsForwarder } from '../../../src/pod/dns/forwarder.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { silentLogger } from '../../../src/runtime/logger.ts';

const context = { clock: systemClock, logger: silentLogger };
const config = { loopback: '127.0.0.1' as const, domains: ['consul'] };
void startDnsForwarder(config, [process.argv[2]], context, new AbortController().signal);
