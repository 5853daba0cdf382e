import fc from 'fast-check';
import { expect, it } from 'vitest';
import { readResource } from '../../../src/mesh/config-entries/resource.ts';
import { expandSources, sourcesIn } from '../../../src/mesh/config-entries/wildcards.ts';
import { consulNameOf } from '../../../src/mesh/namespaces/names.ts';
import { nameSettingsOf } from '../../../src/mesh/routing/name-settings.ts';
import { kindOf, resource } from '../../support/config-entries.ts';

const RUNS = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 300) };
const ON = { flatNamespace: 'consul' };
const NAMESPACES = ['shop', 'blog', 'consul'];
const CALLERS = NAMESPACES.flatMap((namespace) => ['web', 'api'].map((name) => ({ name, namespace })));
const NAMES = {
  consulNamespaces: ON,
  namesIn: (wanted: string) =>
    CALLERS.filter(({ namespace }) => namespace === wanted).map((each) => consulNameOf(each, ON)),
  formerNameOf: () => undefined,
};

function translated(sources: object[]) {
  const object = resource('ServiceIntentions', 'db', { destination: { name: 'db' }, sources }, { namespace: 'shop' });
  return sourcesIn(readResource(kindOf(object), object, ON).spec);
}

it("each caller gets the verdict of Consul Enterprise's order of precedence", () => {
  const patterns = [
    ...CALLERS,
    ...[...NAMESPACES, '*'].map((namespace) => ({ name: '*', namespace })),
    { name: 'web', peer: 'east' },
    { name: '*', peer: 'east' },
  ];
  // Each source has an action of its own, so the verdict shows which one decided.
  const sourcesOf = (layer: string) =>
    fc
      .shuffledSubarray(patterns, { maxLength: 5 })
      .map((all) => all.map((each, n) => ({ ...each, action: layer + n })));
  const property = fc.property(sourcesOf('own'), sourcesOf('inherited'), (own: any[], inherited: any[]) => {
    const stored: any[] = expandSources(translated(own), translated(inherited), NAMES);
    for (const caller of [...CALLERS, { name: 'web', peer: 'east' }, { name: 'api', peer: 'east' }] as any[]) {
      const matches = ({ name, namespace, peer }) =>
        peer === caller.peer && [caller.name, '*'].includes(name) && [caller.namespace, '*'].includes(namespace);
      const exactness = ({ name, namespace }) => Number(name !== '*') + Number(namespace !== '*');
      const best = (sources: any[]) => sources.filter(matches).sort((a, b) => exactness(b) - exactness(a))[0];
      const named = (name: string) => stored.filter((source) => source.name === name && source.peer === caller.peer);
      const exact = named(caller.peer ? caller.name : consulNameOf(caller, ON));
      expect(exact.length).toBeLessThan(2);
      expect((exact[0] ?? named('*')[0])?.action).toBe((best(own) ?? best(inherited))?.action);
    }
  });
  fc.assert(property, RUNS);
});

it('a caller whose pods still have its flat name is judged alike under both', () => {
  const names = { ...NAMES, formerNameOf: (name: string) => (name === 'web--blog' ? 'web' : undefined) };
  const own = translated([
    { name: '*', namespace: 'consul', action: 'allow' },
    { name: 'web', namespace: 'blog', action: 'deny' },
  ]);
  expect(expandSources(own, [], names).find(({ name }) => name === 'web')?.action).toBe('deny');
});

it("a namespace's wildcard asks for no route to the name itself", () => {
  const callsItself = (name: string) => {
    const sources = expandSources(translated([{ name, action: 'allow' }]), [], NAMES);
    return nameSettingsOf('web--shop', { 'service-intentions': { sources } }).callsItself;
  };
  expect(['*', 'web'].map(callsItself)).toEqual([false, true]);
});
