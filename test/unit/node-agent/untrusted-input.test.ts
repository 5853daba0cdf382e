import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { planRedirection, restoreText } from '../../../src/iptables/redirection-rules.ts';
import { initConfigOf } from '../../../src/mesh/pods/init-config.ts';
import { parseRequest } from '../../../src/node-agent/untrusted-input.ts';
import { waitingPod } from '../../../src/node-agent/waiting-pod.ts';
import { InvalidValue } from '../../../src/runtime/errors.ts';
import { injectPod, podWith } from '../../support/injection.ts';

const EXCLUSIONS = {
  'transparent-proxy-exclude-inbound-ports': '7000-7010',
  'transparent-proxy-exclude-outbound-ports': '5432',
  'transparent-proxy-exclude-outbound-cidrs': '10.9.0.0/16,fd00::/8',
  'transparent-proxy-exclude-uids': '0,1000-1005',
};
const status = { podIPs: [{ ip: '10.0.0.7' }, { ip: 'fd00::7' }] };
const admitted = { ...injectPod(podWith(EXCLUSIONS), { args: ['--node-agent'] }), status };
const config = initConfigOf(admitted);
const proxyPorts = { inbound: 20000, outbound: 15001, exposed: [21500] };
const request = { v: 1, podUid: 'uid', nameservers: ['10.96.0.10', 'fe80::1%eth0'], proxyPorts };

function forged(redirection: object) {
  const pod = structuredClone(admitted);
  const variable = pod.spec.initContainers[2].env.find(({ name }) => name === 'CONSUL_INJECTOR_INIT');
  variable.value = JSON.stringify({ ...config, redirection: { ...config.redirection, ...redirection } });
  return pod;
}

const withInit = (state: object) => ({
  ...admitted,
  status: { ...status, initContainerStatuses: [{ name: 'consul-connect-inject-init', state }] },
});

describe('a pod', () => {
  it('is read as admission wrote it, whatever its annotations say by now', () => {
    const annotations = {
      'consul-injector/record': '{\n',
      'consul.hashicorp.com/transparent-proxy-exclude-uids': '1\n-F',
    };
    const edited = { ...admitted, metadata: { ...admitted.metadata, annotations } };
    expect(waitingPod(edited)).toMatchObject({ redirection: config.redirection, podIps: ['10.0.0.7', 'fd00::7'] });
  });

  it('waits until its init has succeeded, and again when init runs again', () => {
    expect(waitingPod(withInit({ terminated: { exitCode: 0 } }))).toBeUndefined();
    expect(waitingPod(withInit({ terminated: { exitCode: 1 } }))).toBeDefined();
    expect(waitingPod(withInit({ running: {} }))).toBeDefined();
    expect(waitingPod({ ...admitted, status: { phase: 'Failed' } })).toBeUndefined();
  });

  it('is left alone if it has the privileged init, or none', () => {
    expect([waitingPod(injectPod(podWith())), waitingPod(podWith()), waitingPod({})]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
  });

  it("is refused on the host's network", () => {
    const pod = { ...admitted, spec: { ...admitted.spec, hostNetwork: true } };
    expect(waitingPod(pod)).toMatchObject({ fault: expect.stringContaining('hostNetwork') });
  });

  it.each([
    [{ excludeInboundPorts: ['80\n-F'] }, 'excludeInboundPorts.0'],
    [{ excludeOutboundPorts: ['80', '443\n'] }, 'excludeOutboundPorts.1'],
    [{ excludeOutboundPorts: ['70000'] }, 'excludeOutboundPorts.0'],
    // iptables would look this name up.
    [{ excludeOutboundCidrs: ['face.de'] }, 'excludeOutboundCidrs.0'],
    [{ excludeUids: ['root'] }, 'excludeUids.0'],
    [{ excludeUids: Array(2000).fill('1') }, 'excludeUids'],
    [{ proxyUid: '5995 -j ACCEPT' }, 'proxyUid'],
    [{ dns: true }, 'dns'],
  ])('is refused for a forged value, by its field: %#', (redirection, field) => {
    expect(waitingPod(forged(redirection))).toMatchObject({
      fault: `the redirection in CONSUL_INJECTOR_INIT is damaged at ${field}`,
    });
  });
});

it.each([
  [{ v: 2 }, 'v'],
  [{ nameservers: ['10.0.0.1\n-F'] }, 'nameservers.0'],
  [{ nameservers: Array(4).fill('10.0.0.1') }, 'nameservers'],
  [{ proxyPorts: { ...proxyPorts, outbound: '15001\n-F' } }, 'proxyPorts.outbound'],
  [{ proxyPorts: { ...proxyPorts, exposed: [0] } }, 'proxyPorts.exposed.0'],
])('a damaged request is refused by its field: %j', (damage, field) => {
  expect(() => parseRequest({ ...request, ...damage })).toThrow(`init's request is damaged at ${field}`);
});

it('whatever is accepted gives only lines of our own chains, with numbers and addresses as values', () => {
  const piece = fc.constantFrom(
    '1',
    '80',
    '10.0.0.1',
    '::1',
    '/8',
    ':',
    '-',
    '%',
    '\n',
    '\r',
    ' ',
    '"',
    '-F',
    'COMMIT',
  );
  const text = fc.array(piece, { minLength: 1, maxLength: 3 }).map((pieces) => pieces.join(''));
  const value = fc.oneof({ arbitrary: text.map((item) => [item]), weight: 4 }, text, fc.jsonValue());
  const field = fc.constantFrom(...Object.keys(config.redirection), 'nameservers');
  const WORD =
    /^(-[Adjmop]|lo|--(dport|to-ports|[ug]id-owner|zone-orig)|tcp|udp|owner|CT|RE(TURN|DIRECT)|CONSUL_\w+|OUTPUT|PREROUTING|[\d:][\da-f:./-]*|f[de][\da-f:/]+)$/;
  let accepted = 0;
  fc.assert(
    fc.property(field, value, (key, given) => {
      const pod = waitingPod(forged({ [key]: given }));
      if (!pod || 'fault' in pod) return;
      let asked: ReturnType<typeof parseRequest>;
      try {
        asked = parseRequest({ ...request, [key]: given });
      } catch (error) {
        expect(error).toBeInstanceOf(InvalidValue);
        return;
      }
      accepted++;
      for (const table of planRedirection(pod.redirection, { ...pod, ...asked, interfaceAddresses: [] }).flatMap(
        ({ tables }) => tables,
      )) {
        const lines = restoreText(table, '')
          .split('\n')
          .slice(1 + table.chains.length, -2);
        expect(lines).toEqual([...table.rules, ...table.jumps]);
        expect(lines.flatMap((line) => line.split(' ')).filter((word) => !WORD.test(word))).toEqual([]);
      }
    }),
    { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 1500) },
  );
  expect(accepted).toBeGreaterThan(0);
});
