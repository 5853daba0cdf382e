import { describe, expect, it } from 'vitest';
import { startConsul } from '../../support/consul.ts';
import { eventually } from '../../support/eventually.ts';
import { shareServers } from '../controller/fixture.ts';
import { type Author, startAuthor } from './config-entries.ts';
import { type Dice, diceFor } from '../../support/dice.ts';
import { consulFaults, type Faults, hideNewPod, kubernetesFaults } from './faults.ts';
import { type Population, startPopulation } from './population.ts';
import { leasePath, quietSweep, startReplica } from './replicas.ts';
import { type Services, startServices } from './services.ts';
import { differences, witnessOf } from './witness.ts';

const SEEDS = (process.env.FAULT_SEEDS ?? '1,2,3').split(',');
const STORMS = Number(process.env.FAULT_STORMS ?? 1);
/** The least in each storm. */
const LIFETIMES = Number(process.env.FAULT_LIFETIMES ?? 20);
/** The pods that live at once. */
const SEATS = Number(process.env.FAULT_SEATS ?? 8);
/** The pods in the first seats are replaced only as a storm begins, so they live through all of it. */
const STEADY_SEATS = 3;
const MOST_PODS_AFTERWARDS = 20;
const BETWEEN_FAULTS_MS = 1000;
const STORM_TIMEOUT_MS = 360_000 + LIFETIMES * 3000;

const newCluster = shareServers();

/** Pods, Services and resources come and go until every fault has struck, and faults strike until enough pods have. Gives those that struck. */
async function storm(population: Population, authors: (Author | Services)[], tables: Faults[], dice: Dice) {
  const goal = population.lifetimes() + LIFETIMES;
  const struck: string[] = [];
  const unused = new Set(tables.flatMap((table) => Object.keys(table)));
  const isOver = () => unused.size === 0 && population.lifetimes() >= goal;
  const strike = async (table: Faults, own: Dice) => {
    for (let deck: string[] = []; !isOver(); ) {
      if (deck.length === 0) deck = own.shuffled(Object.keys(table));
      const name = deck.pop()!;
      await own.linger(BETWEEN_FAULTS_MS);
      await table[name](own);
      struck.push(name);
      unused.delete(name);
    }
  };
  const occupy = async (seat: number, own: Dice) => {
    do await population.replace(seat, own);
    while (seat >= STEADY_SEATS && !isOver());
  };
  const write = async (author: Author | Services, own: Dice) => {
    while (!isOver()) await author.step(own);
  };
  await Promise.all([
    ...authors.map((author, n) => write(author, dice.split(`author ${n}`))),
    ...tables.map((table, n) => strike(table, dice.split(`faults ${n}`))),
    ...Array.from({ length: SEATS }, (_, seat) => occupy(seat, dice.split(`seat ${seat}`))),
  ]);
  return struck;
}

describe.concurrent('under faults', () => {
  it.for(SEEDS)(
    'no live pod loses its token or an instance, no resource or Service its entry, and one quiet sweep leaves exactly the live pods: seed %s',
    { timeout: STORMS * STORM_TIMEOUT_MS },
    async (seed, test) => {
      const consul = await startConsul({ acls: true, servers: 3 });
      test.onTestFinished(() => consul.stop());
      const c = await newCluster(test, consul);
      const population = await startPopulation(c);
      const author = await startAuthor(c);
      const services = await startServices(c, population);
      const witness = witnessOf(c, population, author, services);
      const { faults, links } = await consulFaults(c, witness, test);
      const urls = links.map(({ url }) => url);
      const replicas = await Promise.all([startReplica(c, test, urls), startReplica(c, test, urls)]);
      const tables = [kubernetesFaults(c, replicas), faults];
      let faultCount = 0;
      await quietSweep(replicas);

      for (let round = 1; round <= STORMS; round++) {
        const dice = diceFor(`${seed} ${round}`);
        await hideNewPod(c, population, witness, dice);
        expect(witness.wrongs).toEqual([]);
        const struck = ['hide a new pod', ...(await storm(population, [author, services], tables, dice))];
        const story = `storm ${round}: ${struck.join(', ')}`;
        faultCount += struck.length;
        // A connection that a black hole has left dead is a fault that is still going on.
        for (const link of [...links, ...replicas.map((replica) => replica.link)]) link.cut();
        await quietSweep(replicas);
        const found = await differences(c, population);
        await services.settled(story);
        await author.settled(story);
        await author.deleteSynced(dice);
        await author.settled(story);
        expect(witness.wrongs, story).toEqual([]);
        expect(found, story).toEqual([]);
        for (const { pod, stage } of population.lives.values()) {
          if (stage !== 'ready') continue;
          await eventually(async () => expect(await c.gate(pod), story).toBe('True'));
        }
      }

      // In a short storm, faults may have kept each pod that ended from being registered first.
      const { judged } = witness;
      for (let more = 0; more < MOST_PODS_AFTERWARDS && judged.instance === 0; more++) {
        await population.replace(STEADY_SEATS, diceFor(`${seed} after ${more}`));
      }
      expect(Math.min(judged.instance, judged.token, judged.entry), JSON.stringify(judged)).toBeGreaterThan(0);
      expect(witness.wrongs).toEqual([]);
      const { instance, token, entry, address } = judged;
      const deletions = `${instance} deletions of instances, ${token} of tokens, ${entry} of config entries and ${address} of address entries`;
      console.log(`seed ${seed}: ${population.lifetimes()} pod lifetimes, ${faultCount} faults, ${deletions}`);
    },
  );

  it('a deposed leader only checks that Consul is up, though it has work left', async (test) => {
    const c = await newCluster(test);
    c.consulProxy.fault = ({ method }) => (method === 'GET' ? undefined : { status: 500, body: 'No cluster leader' });
    const { serve } = await startReplica(c, test, [c.consulProxy.url]);
    await c.eventOf(await c.runPod('waiting'), 'ConsulUpdateFailed');
    await c.cp.ok('PATCH', leasePath(c), { spec: { holderIdentity: 'another', leaseDurationSeconds: 600 } });
    const looksAtLease = async (times: number) => {
      const looks = () => c.kubeProxy.calls.filter(({ path }) => path === leasePath(c)).length;
      const goal = looks() + times;
      await eventually(() => expect(looks()).toBeGreaterThanOrEqual(goal));
    };
    await eventually(() => expect(serve.output.stdout).toContain('no longer leading'));
    await looksAtLease(1);

    const calls = c.consulProxy.calls.length;
    c.consulProxy.fault = () => undefined;
    await c.runPod('new');
    await looksAtLease(4);
    expect(c.consulProxy.calls.slice(calls).filter(({ path }) => path !== '/v1/status/leader')).toEqual([]);
  });
});
