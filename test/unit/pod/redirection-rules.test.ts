import { expect, test } from 'vitest';
import type { Redirection } from '../../../src/mesh/pods/contract.ts';
import { type PodNetwork, planRedirection, restoreText } from '../../../src/iptables/redirection-rules.ts';
import { proxyPortsOf } from '../../../src/pod/join/proxy-ports.ts';

const plan = (
  redirection: Partial<Redirection> = {},
  { proxy, ...network }: Partial<PodNetwork> & { proxy?: any } = {},
) =>
  planRedirection(
    {
      proxyUid: 5995,
      lifecycleUid: 5996,
      lifecycleGid: 5997,
      dns: false,
      excludeInboundPorts: [],
      excludeOutboundPorts: [],
      excludeOutboundCidrs: [],
      excludeUids: [],
      ...redirection,
    },
    {
      podIps: ['10.0.0.7'],
      interfaceAddresses: [],
      loopback: '127.0.0.1',
      nameservers: ['10.96.0.10'],
      proxyPorts: proxyPortsOf(proxy),
      ...network,
    },
  );

/** Each family's rules in the table `nat`. */
const natOf = (...given: Parameters<typeof plan>) =>
  plan(...given).map(({ family, tables }) => ({ family, ...tables.find(({ table }) => table === 'nat') }));

test("packets of the pod's open connections to Consul are not redirected, in their own family", () => {
  const consulServers = { ips: ['10.0.0.5', 'fd00::5'], ports: [8502] };
  const spared = natOf({}, { podIps: ['10.0.0.7', 'fd00::7'], consulServers }).map(({ rules }) => rules[0]);
  expect(spared).toEqual(
    consulServers.ips.map(
      (ip) => `-A CONSUL_INBOUND -s ${ip} -p tcp -m tcp --sport 8502 ! --tcp-flags SYN,ACK SYN -j RETURN`,
    ),
  );
});

test('exclusions come before the redirection, and our own users before DNS', () => {
  const plans = plan({
    dns: 'forwarder',
    excludeInboundPorts: ['21000', '7000:7010'],
    excludeOutboundPorts: ['5432'],
    excludeOutboundCidrs: ['10.9.0.0/16', 'fd00::/8'],
    excludeUids: ['1000-1005'],
  });
  expect(plans.flatMap(({ tables }) => tables.map((table) => restoreText(table, '')))).toEqual([
    `*raw
:CONSUL_OWN_DNS - [0:0]
-A CONSUL_OWN_DNS -m owner --uid-owner 5995 -j CT --zone-orig 1
-A CONSUL_OWN_DNS -m owner --uid-owner 5996 -j CT --zone-orig 1
-A CONSUL_OWN_DNS -m owner --uid-owner 0 --gid-owner 5997 -j CT --zone-orig 1
-A OUTPUT -p udp -m udp --dport 53 -j CONSUL_OWN_DNS
COMMIT
`,
    `*nat
:CONSUL_INBOUND - [0:0]
:CONSUL_OUTBOUND - [0:0]
-A CONSUL_INBOUND -p tcp -m tcp --dport 21000 -j RETURN
-A CONSUL_INBOUND -p tcp -m tcp --dport 7000:7010 -j RETURN
-A CONSUL_INBOUND -p tcp -j REDIRECT --to-ports 20000
-A CONSUL_OUTBOUND -d 127.0.0.77 -p tcp -m owner --uid-owner 5995 -j REDIRECT --to-ports 20770
-A CONSUL_OUTBOUND -m owner --uid-owner 5995 -j RETURN
-A CONSUL_OUTBOUND -m owner --uid-owner 5996 -j RETURN
-A CONSUL_OUTBOUND -m owner --uid-owner 0 --gid-owner 5997 -j RETURN
-A CONSUL_OUTBOUND -d 10.96.0.10 -p udp -m udp --dport 53 -j REDIRECT --to-ports 20751
-A CONSUL_OUTBOUND -d 10.96.0.10 -p tcp -m tcp --dport 53 -j REDIRECT --to-ports 20751
-A CONSUL_OUTBOUND -m owner --uid-owner 1000-1005 -j RETURN
-A CONSUL_OUTBOUND -o lo -j RETURN
-A CONSUL_OUTBOUND -d 127.0.0.0/8 -j RETURN
-A CONSUL_OUTBOUND -d 10.9.0.0/16 -j RETURN
-A CONSUL_OUTBOUND -p tcp -m tcp --dport 5432 -j RETURN
-A CONSUL_OUTBOUND -p tcp -j REDIRECT --to-ports 15001
-A PREROUTING -j CONSUL_INBOUND
-A OUTPUT -j CONSUL_OUTBOUND
COMMIT
`,
  ]);
});

const dnsRules = (...given: Parameters<typeof plan>) =>
  natOf(...given).map(({ rules }) => rules.flatMap((rule) => /-d (\S+) -p udp.* (\d+)$/.exec(rule)?.slice(1) ?? []));

test('each nameserver has its own forwarder, in its own family', () => {
  const network = { podIps: ['10.0.0.7', 'fd00::7'], nameservers: ['10.96.0.10', 'fe80::1%eth0', '10.9.9.9'] };
  expect(dnsRules({ dns: 'forwarder' }, network)).toEqual([
    ['10.96.0.10', '20751', '10.9.9.9', '20753'],
    ['fe80::1', '20752'],
  ]);
  expect(dnsRules({ dns: false }, network)).toEqual([[], []]);
});

test("with an earlier release's settings, loopback's DNS goes to the dataplane", () => {
  expect(dnsRules({ dns: true })).toEqual([['127.0.0.1', '8600']]);
  expect(plan({ dns: true })).toMatchObject([{ tables: [{ table: 'nat' }] }]);
});

test("the node agent's rules are init's, after one by which init proves them in each family", () => {
  const network = { podIps: ['10.0.0.7', 'fd00::7'] };
  const [byInit, byAgent] = [natOf({}, network), natOf({ byNodeAgent: true }, network)];
  const isProof = (rule: string) => rule.includes('20760');
  expect(byAgent.map((table) => ({ ...table, rules: table.rules.filter((rule) => !isProof(rule)) }))).toEqual(byInit);
  expect(byAgent.map(({ rules }) => rules.find((rule) => rule.startsWith('-A CONSUL_OUTBOUND')))).toEqual(
    ['127.0.0.1', '::1'].map(
      (host) =>
        `-A CONSUL_OUTBOUND -d ${host} -p tcp -m tcp --dport 20760 -m owner --uid-owner 5996 -j REDIRECT --to-ports 20761`,
    ),
  );
});

test('a second run adds no second jump', () => {
  const [ipv4] = natOf();
  const again = restoreText(ipv4, restoreText(ipv4, ''));
  expect(again).toContain('-A CONSUL_OUTBOUND -p tcp -j REDIRECT');
  expect(again).not.toMatch(/-A (PREROUTING|OUTPUT)/);
});

test('each family of a dual-stack pod gets its own destinations', () => {
  const plans = natOf(
    { dns: true, excludeOutboundCidrs: ['10.9.0.1', 'fd00::/8'] },
    { podIps: ['fd00::7', '10.0.0.7'], loopback: '::1' },
  );
  expect(plans.map(({ family, rules }) => [family, rules.flatMap((rule) => /-d (\S+)/.exec(rule)?.[1] ?? [])])).toEqual(
    [
      [4, ['127.0.0.77', '127.0.0.0/8', '10.9.0.1']],
      [6, ['100::77', '::1', '::1', '::1/128', 'fd00::/8']],
    ],
  );
  expect(plan({}, { podIps: ['fd00::7'], loopback: '::1' })).toMatchObject([{ family: 6 }]);
});

test.each([
  ['only loopback besides', ['10.0.0.7'], ['127.0.0.1', '10.0.0.7', '::1'], ['IPv4']],
  ['no IPv4 but loopback', ['fd00::7'], ['127.0.0.1', '::1', 'fe80::7', 'fd00::7'], ['IPv6']],
  ["EKS's address for IPv4 egress", ['fd00::7'], ['169.254.172.5', 'fd00::7'], ['IPv4', 'IPv6']],
  ['an unlisted IPv6 address', ['10.0.0.7'], ['10.0.0.7', 'fe80::7', 'fd00::ac:2'], ['IPv4', 'IPv6']],
  ['a link-local IPv6 address', ['10.0.0.7'], ['10.0.0.7', 'fe80::7'], ['IPv6 if it can be', 'IPv4']],
])('the families that are redirected, and their order, in a pod with %s', (_, podIps, interfaceAddresses, expected) => {
  const plans = plan({}, { podIps, interfaceAddresses });
  expect(plans.map(({ family, isOptional }) => `IPv${family}${isOptional ? ' if it can be' : ''}`)).toEqual(expected);
});

test('a link-local nameserver of an IPv4 pod is not redirected to a forwarder that init has not waited for', () => {
  const network = { interfaceAddresses: ['fe80::7'], nameservers: ['fe80::1%eth0'] };
  expect(dnsRules({ dns: 'forwarder' }, network)).toEqual([[], []]);
});

test("Consul's central configuration moves the listeners and opens the stats port and exposed paths", () => {
  const Config = { bind_port: '22000', envoy_stats_bind_addr: '[::]:9102' };
  const Expose = { Paths: [{ ListenerPort: 21500, LocalPathPort: 8080, Path: '/metrics', Protocol: 'http' }] };
  const [{ rules }] = natOf({}, { proxy: { Config, Expose, TransparentProxy: { OutboundListenerPort: 15002 } } });
  expect(rules.filter((rule) => rule.includes('-p tcp'))).toEqual([
    '-A CONSUL_INBOUND -p tcp -m tcp --dport 9102 -j RETURN',
    '-A CONSUL_INBOUND -p tcp -m tcp --dport 21500 -j RETURN',
    '-A CONSUL_INBOUND -p tcp -j REDIRECT --to-ports 22000',
    '-A CONSUL_OUTBOUND -d 127.0.0.77 -p tcp -m owner --uid-owner 5995 -j REDIRECT --to-ports 20770',
    '-A CONSUL_OUTBOUND -p tcp -j REDIRECT --to-ports 15002',
  ]);
});

test('a value of the wrong form is named and never becomes a rule', () => {
  expect(() => plan({ excludeInboundPorts: ['80\n-F'] })).toThrow('"80\\n-F" is not a port');
  expect(() => plan({ excludeOutboundCidrs: ['db.test'] })).toThrow('"db.test" is not an address');
  expect(() => plan({ excludeUids: ['root'] })).toThrow('"root" is not an id');
  expect(() => plan({}, { proxy: { Config: { bind_port: 'http' } } })).toThrow('bind_port has "http"');
  expect(() => plan({}, { podIps: ['$(POD_IPS)'] })).toThrow('not an IP address');
});
