import { describe, expect, it } from 'vitest';
import { chooseOwner, nameAccessOf } from '../../../src/mesh/owners/owner.ts';
import { grantOfRole, grantsOf, roleNameOf } from '../../../src/mesh/owners/roles.ts';
import { parseShareWith } from '../../../src/mesh/owners/share-with.ts';
import { serviceFacts } from '../../../src/mesh/routing/cluster-facts.ts';
import { HOME_GRACE_MS } from '../../../src/mesh/routing/home.ts';
import { MeshIndex } from '../../../src/mesh/routing/mesh-index.ts';
import { DEFAULT_SETTINGS } from '../../../src/mesh/routing/name-settings.ts';
import { routeName } from '../../../src/mesh/routing/route.ts';

const NAMESPACES = { flatNamespace: 'consul' };

const podIn = (namespace: string, wasRegistered = false): any => ({
  name: 'db',
  namedBy: 'account',
  namespace,
  labels: { app: 'db' },
  workload: { kind: 'Deployment', name: 'db' },
  acls: true,
  transparent: true,
  ports: { declared: [8080], named: {} },
  port: 8080,
  isReady: wasRegistered,
  hasBeenReady: wasRegistered,
  wasRegistered,
});

function servicesIn(...namespaces: string[]) {
  const index = new MeshIndex();
  for (const namespace of namespaces) {
    const spec = { selector: { app: 'db' }, clusterIP: namespace, ports: [{ port: 8080 }] };
    index.setService(serviceFacts({ metadata: { namespace, name: 'db' }, spec }), undefined);
  }
  return index;
}

/** `accounts` has, by namespace, the share-with annotation of each account that exists. */
function ownerOf(members: any[], owner?: any, { accounts = {}, ...rest }: any = {}) {
  const holdersOf = ({ namespace }) => (namespace in accounts ? [{ shareWith: accounts[namespace] }] : []);
  return chooseOwner({ name: 'db', members, stored: { owner }, services: servicesIn(), holdersOf, ...rest });
}

describe('a flat name', () => {
  const prod = { namespace: 'prod' };

  it("stays the owner's with its account or its pods, and is free with neither", () => {
    expect(ownerOf([podIn('staging')], prod, { accounts: { prod: '' } })).toEqual(prod);
    expect(ownerOf([podIn('staging'), podIn('prod')], prod)).toEqual(prod);
    expect(ownerOf([podIn('staging')], prod)).toEqual({ namespace: 'staging' });
    expect(ownerOf([], prod)).toBeUndefined();
  });

  it('goes to a sharer before a namespace that was refused, and the other sharers keep their pods', () => {
    const members = [podIn('stranger'), podIn('a', true), podIn('b', true)];
    expect(ownerOf(members, { ...prod, sharedWith: ['a', 'b'] })).toEqual({ namespace: 'a', keptFor: ['b'] });
  });

  it('keeps its sharers while the account is being made again, and not once consent is withdrawn', () => {
    const [members, shared] = [[podIn('prod'), podIn('a', true)], { ...prod, sharedWith: ['a'] }];
    expect(ownerOf(members, shared)).toEqual(shared);
    expect(ownerOf(members, shared, { accounts: { prod: '' } })).toEqual(prod);
  });

  it('keeps only the pods that ran before it had an owner', () => {
    const [old, fresh] = [podIn('staging', true), podIn('staging')];
    const owner = ownerOf([podIn('prod', true), old, fresh, podIn('late')]);
    expect(owner).toEqual({ ...prod, keptFor: ['staging'] });
    expect([nameAccessOf(owner, old), nameAccessOf(owner, fresh)]).toEqual(['kept', 'refused']);
    expect(ownerOf([podIn('prod', true), fresh], owner)).toEqual(prod);
  });

  it('lets everybody in with sharedNames always, unless namespaces are on', () => {
    const standingWith = (namespaces?: object) =>
      nameAccessOf(ownerOf([podIn('prod')], prod, { sharesAllNames: true, namespaces }), podIn('staging'));
    expect([standingWith(), standingWith(NAMESPACES)]).toEqual(['sharer', 'refused']);
  });
});

it('with namespaces on, a name that holds a namespace is never kept by another, and needs no role', () => {
  const given = { name: 'db--prod', namespaces: NAMESPACES, accounts: { prod: 'staging', staging: '' } };
  const owner = ownerOf([podIn('staging', true)], { namespace: 'staging' }, given);
  expect(owner).toEqual({ namespace: 'prod' });
  expect(grantsOf('db--prod', owner, NAMESPACES)).toEqual([]);
});

describe("long after the owner's last pod", () => {
  const home = { namespace: 'prod', name: 'db', isEstablished: true, vacantSince: 0 };
  const routeOf = (members: any[], owner: object, last: object = home) =>
    routeName({
      name: 'db',
      members,
      owner: { namespace: 'prod', ...owner },
      services: servicesIn('prod', 'staging'),
      sharedNames: 'named',
      settings: DEFAULT_SETTINGS,
      stored: { home: last as any, addresses: [] },
      now: 2 * HOME_GRACE_MS,
    });

  it.for([
    ['refused', {}],
    ['kept from before', { keptFor: ['staging'] }],
  ] as const)('a pod that is %s takes none of its calls', ([, owner]) => {
    const route = routeOf([podIn('staging', true)], owner);
    expect(route.home).toBeUndefined();
    expect([...route.placements.values()]).toMatchObject([{ role: 'held' }]);
    expect(route.addresses.filter(({ form }) => form !== 'direct')).toEqual([]);
  });

  it("a sharer's Service is the home, until the owner is back", () => {
    const [sharer, shared] = [podIn('staging', true), { sharedWith: ['staging'] }];
    const alone = routeOf([sharer], shared);
    expect(alone.home?.namespace).toBe('staging');
    expect(routeOf([sharer, podIn('prod')], shared, alone.home).home?.namespace).toBe('prod');
  });
});

it("a role's name gives back its namespace, whatever the name holds", () => {
  const grant = { namespace: 'a--b', name: 'c_d--e' };
  expect(grantOfRole(roleNameOf(grant, '0c1d2e3f-0000'))).toEqual(grant);
  expect(grantOfRole('operators')).toBeUndefined();
});

it('share-with takes namespaces by name, up to a limit', () => {
  expect(parseShareWith(' a,b,,a,*,Prod')).toEqual({ namespaces: ['a', 'b'], ignored: ['*', 'Prod'] });
  expect(parseShareWith(Array.from({ length: 101 }, (_, n) => `n${n}`).join()).ignored).toEqual(['n100']);
});
