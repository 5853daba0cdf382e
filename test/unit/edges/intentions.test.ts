import { describe, expect, it } from 'vitest';
import { blindSpots, unusedIntentions } from '../../../src/diagnose/edges/intention-notes.ts';
import { intentionsAllowing } from '../../../src/diagnose/edges/intentions.ts';
import { neededPairs } from '../../../src/diagnose/edges/needed-pairs.ts';
import { NameSpelling } from '../../../src/diagnose/name-spelling.ts';
import { INTENTIONS_KIND } from '../../../src/mesh/config-entries/kinds.ts';
import { readResource } from '../../../src/mesh/config-entries/resource.ts';

const FLAT = new NameSpelling(undefined);
const NAMESPACED = new NameSpelling({ flatNamespace: 'consul' });

const allow = (Name: string, more = {}) => ({ Name, Action: 'allow', Precedence: 9, Type: 'consul', ...more });
const deny = (Name: string) => allow(Name, { Action: 'deny' });
const entry = (Name: string, Sources: object[], Meta?: object) => ({ Kind: 'service-intentions', Name, Sources, Meta });
const byName = (entries: any[]) => new Map(entries.map((each) => [each.Name, each]));
const pairsIn = (...texts: string[]) => texts.map((text) => ({ from: text.split('>')[0], to: text.split('>')[1] }));

function advise(pairs: any[], { entries = [], objects = [], names = FLAT, allows = true, isCertain = true } = {}) {
  const resources = objects.map((object) => ({
    resource: readResource(INTENTIONS_KIND, object, names.namespaces),
    metadata: object.metadata,
  }));
  const present = {
    entries: byName(entries),
    resources: new Map(resources.map((each) => [each.resource.entryName, each])),
    byDefault: { allows, isCertain },
    routedNames: new Set<string>(),
  };
  return intentionsAllowing(pairs, { present, names, namespaceOf: (name) => `home-of-${name}` });
}

describe('the printed intentions', () => {
  it("are one resource for each callee, in its owner's namespace", () => {
    expect(advise(pairsIn('cron>db', 'web>api', 'web>db')).manifests).toMatchObject([
      {
        metadata: { name: 'api', namespace: 'home-of-api', annotations: undefined },
        spec: { destination: { name: 'api' } },
      },
      { spec: { sources: ['cron', 'web'].map((name) => ({ name, action: 'allow' })) } },
    ]);
  });

  it("keep a resource's name, labels, annotations and sources, and add only the callers that it lacks", () => {
    const sources = [
      { name: 'web', action: 'allow', description: 'checkout' },
      { name: 'cron', peer: 'east', action: 'allow' },
    ];
    const kept = { name: 'to-db', namespace: 'data', labels: { team: 'data' } };
    const annotations = { owner: 'ann', 'kubectl.kubernetes.io/last-applied-configuration': '{}' };
    const object = { metadata: { ...kept, annotations }, spec: { destination: { name: 'db' }, sources } };
    const { manifests, problems } = advise(pairsIn('cron>db', 'web>db'), { objects: [object] });
    expect(manifests.map(({ metadata, spec }) => [metadata, spec.sources])).toEqual([
      [{ ...kept, annotations: { owner: 'ann' } }, [...sources, { name: 'cron', action: 'allow' }]],
    ]);
    expect(problems).toEqual([expect.stringContaining('ServiceIntentions data/to-db is not synced')]);
  });

  it("adopt an entry that was written in Consul with its sources, but leave another cluster's", () => {
    const theirs = { 'k8s-cluster-id': 'other', 'k8s-namespace': 'shop', 'k8s-resource-name': 'api' };
    const entries = [entry('db', [allow('vm')]), entry('api', [allow('vm')], theirs)];
    const { manifests, problems } = advise(pairsIn('web>api', 'web>db'), { entries });
    expect(manifests).toMatchObject([
      {
        metadata: { annotations: { 'consul.hashicorp.com/migrate-entry': 'true' } },
        spec: { sources: [{ name: 'vm' }, { name: 'web' }] },
      },
    ]);
    expect(problems).toEqual([expect.stringMatching(/left out api.*cluster other; it must allow web/)]);
  });

  it.each([
    ['its own denial', { entries: [entry('db', [deny('web'), allow('*')])] }, 'web => db denies'],
    ["the callee's wildcard", { entries: [entry('db', [deny('*')]), entry('*', [allow('web')])] }, '* => db denies'],
    ["the caller's wildcard", { entries: [entry('*', [allow('*'), deny('web')])] }, 'web => * denies'],
    ['the default', { allows: false }, 'the default denies'],
    ['permissions', { entries: [entry('db', [{ Name: '*', Permissions: [{ Action: 'deny' }] }])] }, 'permissions of'],
  ])('do not open what is closed by %s', (_, present, said) => {
    const { manifests, notes } = advise(pairsIn('web>db'), present);
    expect([manifests, notes]).toEqual([[], [expect.stringContaining(said)]]);
  });

  it('are not called whole if they rest on a default that the token cannot be sure of', () => {
    const unsure = { allows: false, isCertain: false };
    expect(advise(pairsIn('web>db'), unsure).problems).toEqual([expect.stringContaining('default_intention_policy')]);
    expect(advise(pairsIn('web>db'), { ...unsure, entries: [entry('*', [allow('*')])] }).problems).toEqual([]);
  });

  it("leave a call to a peer to that peer's cluster", () => {
    const { manifests, notes } = advise([{ from: 'web', to: 'db', peer: 'east' }]);
    expect([manifests, notes]).toEqual([[], [expect.stringContaining('web => db (peer east) needs an intention')]]);
  });

  it('have short names with namespaces on, and leave out what a name inherits', () => {
    const added = allow('web--prod', { Description: 'Added by consul-injector' });
    const entries = [entry('db--prod', [added], { 'k8s-cluster-id': 'ours', 'k8s-resource-name': '*' })];
    const pairs = pairsIn('gateway>db--prod', 'web--prod>db--prod', 'web--staging>db--prod', 'web--prod>legacy');
    const written = advise(pairs, { entries, names: NAMESPACED }).manifests.map(({ metadata, spec }) => [
      `${metadata.namespace}/${metadata.name}`,
      spec.sources.map(({ name, namespace }: any) => [name, namespace].join(' ').trim()),
    ]);
    expect(written).toEqual([
      ['prod/db', ['gateway consul', 'web', 'web staging']],
      ['consul/legacy', ['web prod']],
    ]);
  });
});

const caller = (...dialed: string[]) => ({ namespace: 'shop', pods: 2, seconds: 7300, dialedNames: new Set(dialed) });

describe('the pairs that need an intention', () => {
  const resolver = (Target: string, ...Targets: string[]) => ({ Resolver: { Target, Failover: { Targets } } });
  const chain: any = {
    StartNode: 'router',
    Nodes: {
      router: { Routes: [{ NextNode: 'admin' }, { NextNode: 'splitter' }] },
      splitter: {
        Splits: Object.entries({ blue: 99, green: 1, off: 0 }).map(([NextNode, Weight]) => ({ NextNode, Weight })),
      },
      ...Object.fromEntries(['admin', 'green', 'off'].map((name) => [name, resolver(name)])),
      blue: resolver('blue', 'backup'),
    },
    Targets: Object.fromEntries(['admin', 'blue', 'green', 'off', 'backup'].map((Service) => [Service, { Service }])),
  };

  it('are the dialled name and all that its calls may be split or failed over to, but no route that was not taken', async () => {
    const edges: any = [
      ...pairsIn('web>blue', 'web>(outside)', 'web>_any--prod'),
      { from: 'web', to: 'near', isQuery: true },
    ];
    const callers = new Map([['web', caller('shop')]]);
    const pairs = await neededPairs({ edges, callers }, new Set(['shop']), async () => chain);
    expect(pairs.map(({ to, behind }) => [to, behind])).toEqual([
      ['blue', undefined],
      ['shop', undefined],
      ['backup', 'shop'],
      ['green', 'shop'],
    ]);
  });
});

describe('the notes', () => {
  const entries = byName([
    entry('db', [
      allow('web'),
      allow('api'),
      allow('cron'),
      allow('mail'),
      allow('web', { Peer: 'east' }),
      deny('bot'),
    ]),
    entry('vault', [allow('*')]),
    entry('*', [allow('*')]),
  ]);
  const callers = new Map(Object.entries({ web: { ...caller(), seconds: 90 }, api: caller(), mail: caller() }));
  const survey: any = { callers, edges: [], unread: [{ proxy: { meshName: 'mail' } }] };

  it('call an intention unused only if its caller was read', () => {
    expect(unusedIntentions(entries, pairsIn('web>db'), { survey, scope: {}, names: FLAT })).toEqual([
      'unknown: cron => db: the caller has no running pod here; it may be a Job, a machine, or gone',
      'unknown: mail => db: a pod of the caller could not be read',
      'unknown: web => db: the caller is in the peer east',
      'unused: * => vault: no call from any pod read',
      'unused: api => db: no call from the 2 pods read, in 2h',
      'wildcard: * => *: once these intentions are applied, no call that was seen needs it',
    ]);
  });

  it("do not judge other namespaces' callers, and say that those were not read", () => {
    const evidence = { survey, scope: { namespace: 'shop' }, names: FLAT };
    expect(unusedIntentions(entries, pairsIn('web>db'), evidence).join('\n')).not.toMatch(/cron|vault|peer/);
    expect(blindSpots(evidence, ['cron'])).toContainEqual(expect.stringContaining('only some callers were read'));
  });

  it('say how far back the counters go, and which names had no pod', () => {
    const said = blindSpots({ survey, scope: {}, names: FLAT }, ['web', 'cron']).join('\n');
    expect(said).toContain('between 90s for web and 2h for mail');
    expect(said).toContain('no pod of theirs was read: cron');
  });
});
