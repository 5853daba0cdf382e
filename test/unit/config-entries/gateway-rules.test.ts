import { describe, expect, it } from 'vitest';
import { readResource } from '../../../src/mesh/config-entries/resource.ts';
import { namespaceProblem } from '../../../src/mesh/config-entries/rules.ts';
import { kindOf, resource } from '../../support/config-entries.ts';

const HOME = 'consul';
const POLICY = {
  meshWideNamespace: undefined,
  ownerOf: () => undefined,
  isInjectorsName: (name: string) => name === 'billing',
  ownGateways: {
    namespace: HOME,
    gateways: [
      { name: 'edge', kind: 'ingress-gateway' },
      { name: 'egress', kind: 'terminating-gateway' },
      { name: 'mesh-gateway', kind: 'mesh-gateway' },
    ],
  },
} as const;
const EXTENSION = { envoyExtensions: [{ name: 'builtin/lua' }] };

function refusalIn(namespace: string, kind: string, name: string, spec: object) {
  const object = resource(kind, name, spec, { namespace });
  return namespaceProblem(readResource(kindOf(object), object), POLICY)?.message;
}

describe('with flat names and the default policy', () => {
  it.for([
    ['TerminatingGateway', 'egress', {}, 'the identity of each service that it links'],
    ['TerminatingGateway', 'other', { deployment: { gatewayName: 'Egress' } }, 'the identity of each service'],
    ['IngressGateway', 'edge', {}, 'as the gateway "edge"'],
    ['ServiceDefaults', 'mesh-gateway', EXTENSION, 'the proxy of the gateway "mesh-gateway"'],
    ['ServiceDefaults', 'billing', EXTENSION, 'with its own credentials'],
    ['ServiceDefaults', 'bank', { destination: { addresses: ['192.0.2.1'], port: 443 } }, 'spec.destination'],
  ] as const)("the %s %s counts only in the injector's namespace", ([kind, name, spec, why]) => {
    expect(refusalIn('shop', kind, name, spec)).toContain(why);
    expect(refusalIn(HOME, kind, name, spec)).toBeUndefined();
  });

  it.for([
    ['IngressGateway', 'run-by-the-team', {}],
    ['IngressGateway', 'egress', {}],
    ['ServiceDefaults', 'billing', { protocol: 'http' }],
    ['ServiceDefaults', 'web', EXTENSION],
  ] as const)('the %s %s lends no identity, and counts anywhere', ([kind, name, spec]) => {
    expect(refusalIn('shop', kind, name, spec)).toBeUndefined();
  });
});
