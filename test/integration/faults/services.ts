import { expect } from 'vitest';
import type { Dice } from '../../support/dice.ts';
import { eventually } from '../../support/eventually.ts';
import { readCatalog } from '../controller/catalog-history.ts';
import type { Cluster } from '../controller/fixture.ts';
import { expectSettled, NOT_STICKY, runMeshed, STICKY, storedRoutes } from '../controller/routes.ts';
import { isLive, type Population } from './population.ts';

const STEP_MS = 3000;
const NAMES = ['left', 'right'];
/** It is never a home and never goes, so its address always has an entry. */
const STEADY = 'steady';

export type Services = Awaited<ReturnType<typeof startServices>>;

/** Changes the Services of two names whose pods stay, and knows which form each address should have. */
export async function startServices(c: Cluster, { lives, nodes }: Population) {
  const services = new Map<string, { name: string; isSticky: boolean }>();
  /** The addresses that may lose their entry: those of homes, and of Services that move or go. */
  const removable = new Set<string>();
  let made = 0;

  async function create(service: string, name: string, isSticky: boolean) {
    const { spec } = await c.createService(service, { app: name }, isSticky ? STICKY : {});
    services.set(service, { name, isSticky });
    if (service !== STEADY) removable.add(spec.clusterIP);
  }
  for (const name of NAMES) {
    await create(name, name, false);
    for (const node of nodes.slice(0, 2))
      await c.login(await runMeshed(c, `${name}-${node}`, name, undefined, { node }));
  }
  await create(STEADY, NAMES[0], false);

  /** One Service changes its form, and a passing one comes, turns to the other name or goes. */
  async function step(dice: Dice) {
    const [changed, state] = dice.pick([...services]);
    state.isSticky = !state.isSticky;
    await c.patchService(changed, state.isSticky ? STICKY : NOT_STICKY);
    const passing = services.get(`passing-${made}`);
    if (!passing) await create(`passing-${++made}`, dice.pick(NAMES), dice.below(2) === 0);
    else if (dice.below(2) === 0) {
      passing.name = NAMES.find((name) => name !== passing.name)!;
      await c.patchService(`passing-${made}`, { selector: { app: passing.name } });
    } else {
      services.delete(`passing-${made}`);
      await c.deleteService(`passing-${made}`);
    }
    await dice.linger(STEP_MS);
  }

  /** Waits until the live pods' names have routes, and these and the catalog have each address in its form. */
  const settled = (story: string) =>
    eventually(async () => {
      for (const name of NAMES) {
        const own = [...services].filter(([, state]) => state.name === name);
        const formOf = (service: string) => (service === name ? 'pods' : 'entry');
        const forms = own.map(([service, { isSticky }]) => [service, isSticky ? 'direct' : formOf(service)]);
        await expectSettled(c, name, Object.fromEntries(forms), story);
      }
      const living = [...lives.values()].filter(isLive).map(({ pod }) => pod.spec.serviceAccountName);
      // A name with no pods keeps a route only for its owner.
      const routed = Object.values(await storedRoutes(c)).filter(
        ({ name, home, ports }) => home || ports.length > 0 || living.includes(name),
      );
      expect(new Set(routed.map(({ name }) => name)), story).toEqual(new Set([...NAMES, ...living]));
      const passing = (await readCatalog(c)).filter(({ name, isPassing }) => NAMES.includes(name) && isPassing);
      expect(passing.map(({ name, pod }) => (pod ? name : 'entry')).sort(), story).toEqual([...NAMES, ...NAMES].sort());
    });

  return { step, settled, mayLoseEntry: (ip: string) => removable.has(ip) };
}
