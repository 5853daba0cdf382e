import fc from 'fast-check';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { CONFIG_KINDS } from '../../../src/mesh/config-entries/kinds.ts';
import { collectionPath, conditionOf, installCrds, kindOf, resource } from '../../support/config-entries.ts';
import { NAME_PLACES } from '../../support/config-entry-fields.ts';
import { consulVersion } from '../../support/consul.ts';
import { eventually } from '../../support/eventually.ts';
import { type Mesh, startMesh } from './fixture.ts';

// A failure leaves its resources behind, so a shrunk case would prove nothing.
const RUNS = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 8), endOnFailure: true };
const PATIENCE = { timeout: 25_000, interval: 250 };
const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
/** The ways in which the controller or Consul says no. A subset or a provider that does not exist is one. */
const REFUSAL =
  /^(InvalidSpec: |ConsulAgentError: Consul refuses this entry|WaitingForEntry: .*(subset named|JWT Provider))/;

const { atLeast } = await consulVersion();
const KINDS = CONFIG_KINDS.filter(({ since }) => atLeast(...(since.split('.').map(Number) as [number, number])));
const LEAST_SPECS = {
  JWTProvider: () => ({ jsonWebKeySet: { local: { filename: '/keys' } } }),
  ServiceSplitter: () => ({ splits: [{ weight: 100 }] }),
  ServiceIntentions: (name: string) => ({ destination: { name }, sources: [{ name: '*', action: 'deny' }] }),
};

/** Every place for a name in the kinds that this Consul has. The names that end up in a URL come several times. */
const PLACES = [
  ...Object.values(NAME_PLACES),
  ...Array(4).fill(NAME_PLACES['a destination']),
  ...Array(2).fill(NAME_PLACES['a terminating gateway']),
  ...KINDS.map(
    ({ kind }) =>
      (name: string, own: string) =>
        resource(kind, own + name, LEAST_SPECS[kind]?.(own) ?? {}),
  ),
].filter((place) => KINDS.includes(kindOf(place('web', 'own'))));

const ODD = [
  '\n',
  '\r',
  '\t',
  '\0',
  '\x7f',
  '\u0085',
  '\u00a0',
  '\u200b',
  '\u202e',
  '\u2028',
  '\ufeff',
  '\ud800',
  'İ',
  'ß',
  'é',
  '支',
  '😀',
];
const PIECES = [...ODD, ...' /\\.?#%&+:;*"\'<>()[]{}|$~@=,_-', '..', '%2F', '%00', '%zz', 'A', 'x'.repeat(80)];
const piece = fc.oneof(fc.constantFrom(...PIECES), fc.constantFrom('web', 'v1', '0'));
const oddText = fc.oneof(
  { weight: 6, arbitrary: fc.string({ unit: piece, minLength: 1, maxLength: 3 }) },
  fc.string({ unit: 'grapheme-ascii', minLength: 1, maxLength: 6 }),
  fc.string({ unit: 'binary', minLength: 1, maxLength: 2 }),
  fc.integer({ min: 140, max: 260 }).map((length) => 'x'.repeat(length)),
);
/** A name for each place. Two that Consul takes for the same would share an entry. */
const names = fc.uniqueArray(oddText, {
  minLength: PLACES.length,
  maxLength: PLACES.length,
  selector: (name) => Buffer.from(name.toLowerCase()).toString(),
});
const examples = ['\n', '\0', '-plain'].map((end): [string[]] => [PLACES.map((_, n) => `web${n}${end}`)]);

let m: Mesh;
let made = 0;

/** From the list, since an entry with an odd name may have no URL. */
const entryNames = async ({ consulKind }): Promise<string[]> =>
  ((await m.consul.ok('GET', `/v1/config/${consulKind}`)) ?? []).map(({ Name, Kind }) => Name ?? Kind);
const allEntryNames = () => Promise.all(KINDS.map(entryNames));
const dryRunStatus = async () => (await m.tryApply(resource('Mesh', 'other'), '&dryRun=All')).status;

/** Takes a resource through its whole life, and says who refused it or that it was synced. */
async function live(object): Promise<string> {
  const subject = JSON.stringify(object);
  const { status, body } = await m.cp.request('POST', collectionPath(object, 'default'), object);
  if (status !== 201) {
    expect([400, 422], `${subject}: ${body.message}`).toContain(status);
    return status === 400 ? 'refused by the webhook' : 'refused by the API server';
  }
  const isSynced = await eventually(async () => {
    const condition = conditionOf(await m.read(object));
    if (condition?.status !== 'True') expect(`${condition?.reason}: ${condition?.message}`, subject).toMatch(REFUSAL);
    return condition.status === 'True';
  }, PATIENCE);
  const entryName = body.spec.destination?.name ?? body.spec.deployment?.gatewayName ?? body.metadata.name;
  expect((await entryNames(kindOf(object))).includes(entryName), `${subject} has an entry`).toBe(isSynced);
  await m.remove(object);
  await m.gone(object);
  return isSynced ? 'synced' : 'refused by the controller';
}

async function outcomesOfOddNames() {
  const before = await allEntryNames();
  const outcomes = new Set<string>();
  const property = fc.asyncProperty(names, async (texts) => {
    const objects = PLACES.map((place, n) => place(texts[n], `own${made++}`));
    // Resources of the same name must take turns.
    const turns = new Map<string, Promise<unknown>>();
    for (const object of objects) {
      const { name } = object.metadata;
      const turn = turns.get(name) ?? Promise.resolve();
      turns.set(
        name,
        turn.then(async () => outcomes.add(await live(object))),
      );
    }
    await Promise.all(turns.values());
    expect(await allEntryNames()).toEqual(before);
  });
  await fc.assert(property, { ...RUNS, examples });
  return [...outcomes];
}

beforeAll(async () => {
  m = await startMesh();
  await installCrds(m.cp);
  await m.consul.ok('PUT', '/v1/config', { Kind: 'proxy-defaults', Name: 'global', Config: { protocol: 'http' } });
  await eventually(async () => expect(await dryRunStatus()).toBe(400));
  // For a while after it begins to lead, the controller keeps deleted resources.
  await live(resource('ServiceDefaults', 'first', {}));
});
afterAll(() => m?.stop());

it('a resource with an odd name is refused, or becomes Synced and can be deleted', { timeout: 0 }, async () => {
  expect(await outcomesOfOddNames()).toEqual(expect.arrayContaining(['refused by the webhook', 'synced']));
});

it('the controller sees to that when no webhook does', { timeout: 0 }, async () => {
  await m.cp.ok('DELETE', WEBHOOKS);
  await eventually(async () => expect(await dryRunStatus()).toBe(201));
  const outcomes = await outcomesOfOddNames();
  expect(outcomes).toEqual(expect.arrayContaining(['refused by the controller', 'synced']));
  expect(outcomes).not.toContain('refused by the webhook');
});
