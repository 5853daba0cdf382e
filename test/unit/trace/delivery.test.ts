import { describe, expect, it } from 'vitest';
import { authorityOf, deliveryOf } from '../../../src/diagnose/trace/mesh/delivery.ts';
import { parseDialed } from '../../../src/diagnose/trace/destination/dialed.ts';
import { proxySettings } from '../../../src/mesh/envoy/proxy-settings.ts';
import { withPortByAuthority, withPortByDestination } from '../../../src/mesh/envoy/several-ports.ts';

const POD_IP = '10.244.0.7';
const MAIN = { address: '127.0.0.1', port: 8080 };
const ADMIN = { address: POD_IP, port: 9090 };
const web = { service: 'web', isHeadless: false, clusterIps: ['10.96.0.5'] };
const served = {
  namespace: 'shop',
  podIp: POD_IP,
  appAddress: MAIN.address,
  mainPort: MAIN.port,
  ports: [
    { ...web, port: 80, target: 8080 },
    { ...web, port: 81, target: 9090 },
    { ...web, port: 82, target: 9102, appProtocol: 'http' },
  ],
};
const plain = { DestinationServiceName: 'web', DestinationServiceID: 'web', LocalServicePort: MAIN.port };
const settings = proxySettings(undefined, {});
const instance = (Proxy: object): any => ({ Service: { Address: POD_IP, Port: 20000, Proxy } });

describe.for([
  ['strict', false],
  ['permissive', true],
] as const)('the pod of a %s HTTP name', ([, isPermissive]) => {
  it.for([
    ['http://web/', [], MAIN],
    ['http://web.shop.svc:81/', [], ADMIN],
    ['10.96.0.5:81', [], ADMIN],
    ['web:82', [], { address: POD_IP, port: 9102, protocol: 'http' }],
    ['web:83', [], undefined],
    ['alias:81', [], MAIN],
    ['web:81', [['host', 'shop.example']], MAIN],
  ])('takes %s with the headers %j', ([text, headers, expected]: any[]) => {
    const authority = authorityOf(parseDialed(text, 'GET', headers));
    expect(deliveryOf(instance(withPortByAuthority(plain, served, settings, isPermissive)), { authority })).toEqual(
      expected,
    );
  });
});

it('the pod of a tcp name takes a call at its own port only if it has our listener and is dialled directly', () => {
  const routing = instance(withPortByDestination(plain, served, settings));
  expect([
    deliveryOf(routing, { authority: '', port: 9090 }),
    deliveryOf(routing, { authority: '', port: 8080 }),
    deliveryOf(routing, { authority: 'web:81' }),
    deliveryOf(instance(plain), { authority: '', port: 9090 }),
  ]).toEqual([ADMIN, MAIN, MAIN, MAIN]);
});
