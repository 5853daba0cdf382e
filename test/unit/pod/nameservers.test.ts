import { expect, test } from 'vitest';
import { awaitDnsForwarders } from '../../../src/pod/dns/await-forwarder.ts';
import { forwardedNameservers } from '../../../src/pod/dns/nameservers.ts';
import { systemClock as clock } from '../../../src/runtime/clock.ts';

test.each([
  ['search a.test\nnameserver 10.96.0.10\nnameserver\tfd00::a\noptions ndots:5\n', ['10.96.0.10', 'fd00::a']],
  ['nameserver 127.0.0.1\nnameserver ::1\nnameserver 10.0.0.1\nnameserver 10.0.0.2\n', ['10.0.0.1']],
  ['# nameserver 10.0.0.1\nnameserver dns.test\n', []],
])('the forwarded nameservers of %j', (resolvConf, expected) => {
  expect(forwardedNameservers(resolvConf)).toEqual(expected);
});

/** No forwarder listens here, so any wait ends with the signal's error. */
const awaitIpv6Forwarder = (interfaceAddresses: string[]) =>
  awaitDnsForwarders(
    { nameservers: ['fd00::a'], podIps: ['10.0.0.5'], interfaceAddresses },
    { clock } as any,
    AbortSignal.abort(new Error('it waited')),
  );

test('init waits for a forwarder only in a family in which the pod has a routed address', async () => {
  await expect(awaitIpv6Forwarder(['::1', 'fe80::5'])).resolves.toBeUndefined();
  await expect(awaitIpv6Forwarder(['::1', 'fd00::5'])).rejects.toThrow('it waited');
});
