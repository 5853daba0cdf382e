// What befalls Consul's three servers. One strikes at a time, and resolves once all three vote again.
import type { Dice } from '../../support/dice.ts';
import { eventually } from '../../support/eventually.ts';
import { FIRST_NODE, NODES } from '../harness/addresses.ts';
import { blackHole } from '../harness/black-hole.ts';
import { signalContainer } from '../harness/consul-faults.ts';
import { inRelease, untilReplicasReplaced } from '../harness/operator.ts';
import { SERVER_SET, serverPods, untilServersReady } from '../harness/servers.ts';
import { isTrue, PATIENCE } from '../harness/test-namespace.ts';
import { killAndReplace } from './kills.ts';
import type { Run } from './run.ts';

/** A proxy hears from a working server within this time of its own server's failure, or of Consul's return. */
const RECONNECT_MS = 5000;
const GRPC_PORT = 8502;

/** A server's pod stays Ready for a while after a fault, so Consul is asked too. */
export async function untilServersWell({ cluster, consul }: Pick<Run, 'cluster' | 'consul'>, gone: any[] = []) {
  return eventually(async () => {
    const servers = await untilServersReady(cluster);
    const stays = ({ metadata }) => gone.some((old) => old.metadata.uid === metadata.uid);
    if (servers.some(stays)) throw new Error('a server has not been replaced yet');
    const { FailureTolerance } = await consul.ok('GET', '/v1/operator/autopilot/health');
    if (FailureTolerance < 1) throw new Error('Consul cannot spare a server yet');
    return servers;
  }, PATIENCE);
}

async function serversByRole({ cluster, consul }: Run) {
  const servers = await serverPods(cluster);
  return eventually(async () => {
    const address = await consul.ok('GET', '/v1/status/leader');
    const leader = servers.find(({ status }) => address.startsWith(`${status.podIP}:`));
    if (!leader) throw new Error(`no server's pod has the leader's address "${address}"`);
    return { leader, followers: servers.filter((server) => server !== leader) };
  }, PATIENCE);
}

/** The fault of a server that no caller uses would show little. */
async function followerThatCallersUse(run: Run) {
  const callers = run.pods.lives().filter(({ workload, leaving }) => workload === 'caller' && !leaving);
  const ranked = (await serversByRole(run)).followers.map(async (server) => {
    const sockets = await inRelease(run.cluster, 'exec', server.metadata.name, '--', 'netstat', '-tn');
    const streams = sockets.split('\n').filter((line) => line.includes(`:${GRPC_PORT} `) && line.includes('ESTAB'));
    const uses = callers.flatMap(({ pod }) => streams.filter((line) => line.includes(`${pod.status.podIP}:`)));
    return { server, uses: uses.length };
  });
  const [{ server, uses }] = (await Promise.all(ranked)).sort((a, b) => b.uses - a.uses);
  run.say(`the server is ${server.metadata.name} at ${server.status.podIP}, with ${uses} connections of callers`);
  return server;
}

/** Excuses every call in the five seconds after `strike`. */
async function strikeServer<T>(run: Run, strike: () => Promise<T>) {
  const excuse = run.excuse({ reason: "the first five seconds of a server's failure" });
  const result = await strike();
  excuse.until = Date.now() + RECONNECT_MS;
  run.say('it has struck');
  return result;
}

/** Keeps a fault up until a pod that was made after its first five seconds has taken over from an old one. */
async function untilRolloutPasses(run: Run) {
  const since = Date.now() + RECONNECT_MS;
  await eventually(() => {
    const lives = run.pods.lives().filter(({ workload }) => workload !== 'caller');
    const replaces = (old) =>
      lives.some((life) => life.workload === old.workload && life.created > since && life.ready < old.gone);
    if (!lives.some(replaces)) throw new Error('no rollout has got on since the fault');
  }, PATIENCE);
  await run.untilServed();
}

/**
 * A kernel remembers for two minutes where it sent a connection that got no answer, and sends a new one from the same
 * port there too. With no mesh as well, a few calls to a ClusterIP would thus go to a lost pod. Gives the count.
 */
async function forgetUnansweredCalls({ cluster }: Run) {
  const forget = 'conntrack --delete --proto tcp --state SYN_SENT --orig-port-dst 80';
  const script = `${forget}; ip -all netns exec ${forget}; true`;
  return (await cluster.run(['sh', '-c', script])).match(/SYN_SENT/g)?.length ?? 0;
}

export const SERVER_FAULTS = {
  /** Excuses nothing. */
  async 'restart the servers in turn'(run: Run) {
    const before = await serverPods(run.cluster);
    await inRelease(run.cluster, 'rollout', 'restart', `statefulset/${SERVER_SET}`);
    // The last goes first. Each has its own time, as all three can take longer than one wait allows.
    for (const { metadata } of before.toReversed()) {
      await eventually(async () => {
        const stays = (await serverPods(run.cluster)).some((server) => server.metadata.uid === metadata.uid);
        if (stays) throw new Error(`${metadata.name} has not been restarted`);
      }, PATIENCE);
    }
    await untilServersWell(run, before);
  },

  async "kill the servers' leader"(run: Run) {
    const { leader } = await serversByRole(run);
    await strikeServer(run, () => killAndReplace(run.cluster, leader));
    await untilServersWell(run, [leader]);
  },

  /** Its connections stay open, and it answers nothing. */
  async 'freeze a server'(run: Run) {
    const server = await followerThatCallersUse(run);
    await strikeServer(run, () => signalContainer(run.cluster, server, 'consul', 'SIGSTOP'));
    await untilRolloutPasses(run).finally(() => signalContainer(run.cluster, server, 'consul', 'SIGCONT'));
    await untilServersWell(run);
  },

  /** Pods still reach it, and it goes on serving what it last knew. */
  async 'cut a server off from its peers'(run: Run) {
    const ip = (await followerThatCallersUse(run)).status.podIP;
    const peers = (await serverPods(run.cluster)).map(({ status }) => status.podIP).filter((peer) => peer !== ip);
    const ways = [
      { from: peers.join(), to: ip },
      { from: ip, to: peers.join() },
    ];
    const holes = await strikeServer(run, () => Promise.all(ways.map((way) => blackHole(run.cluster, way))));
    await untilRolloutPasses(run).finally(() => Promise.all(holes.map((hole) => hole.lift())));
    await untilServersWell(run);
  },

  /**
   * Nobody can tell the callers of a pod that leaves while Consul is down. So this excuses the calls to that pod's
   * workload, until five seconds after Consul's return.
   */
  async 'kill all servers'(run: Run) {
    const servers = await serverPods(run.cluster);
    const killed = Date.now();
    await Promise.all(servers.map((server) => killAndReplace(run.cluster, server)));
    await eventually(async () => {
      const isOld = ({ metadata }) => servers.some((old) => old.metadata.uid === metadata.uid);
      if ((await serverPods(run.cluster)).some(isOld)) throw new Error('a killed server still has its pod');
      await run.consul.ok('GET', '/v1/catalog/nodes?consistent');
    }, PATIENCE);
    const back = Date.now();
    run.say(`Consul was down for ${back - killed} ms`);
    for (const { workload, leaving, gone = Infinity } of run.pods.lives()) {
      if (workload === 'caller' || !(leaving < back && gone > killed)) continue;
      const period = { from: Math.max(killed, leaving), until: back + RECONNECT_MS };
      run.excuse({ reason: 'a pod left while Consul was down', workload, ...period });
    }
    await untilServersWell(run, servers);
  },

  /**
   * It takes a server, pods that are called, and perhaps an injector. As with no mesh, calls go to its pods until
   * Kubernetes gives it up. So those to their workloads are excused too, until they arrive again.
   */
  async 'lose a node'(run: Run, dice: Dice) {
    const { cluster, nodes } = run;
    const present: string[] = (await cluster.ok('GET', '/api/v1/nodes')).items.map(({ metadata }) => metadata.name);
    const node = dice.pick(present.filter((name) => name !== FIRST_NODE.name));
    run.say(`the node is ${node}`);
    const from = Date.now();
    await strikeServer(run, () => nodes.cutOff(node));
    await nodes.lose(node);
    const lost = run.pods.lives().filter(({ pod, gone = Infinity }) => pod.spec.nodeName === node && gone > from);
    const excuses = lost
      .filter(({ appStarted }) => appStarted)
      .map(({ workload }) => run.excuse({ reason: 'a pod of its workload was on a lost node', workload, from }));
    await eventually(async () => {
      if (isTrue(await cluster.ok('GET', `/api/v1/nodes/${node}`), 'Ready')) throw new Error(`${node} is still Ready`);
    }, PATIENCE);

    // A cloud's controller deletes the Node, and brings another. Kubernetes would delete its pods a minute later.
    await cluster.kubectl(['delete', 'node', node]);
    await cluster.kubectl([
      'delete',
      'pods',
      '-A',
      `--field-selector=spec.nodeName=${node}`,
      '--force',
      '--wait=false',
    ]);
    const adding = nodes.add(NODES.find(({ name }) => !present.includes(name)).name);
    await run.untilServed();
    run.say(`the callers' node and pods forget ${await forgetUnansweredCalls(run)} unanswered connections`);
    for (const excuse of excuses) excuse.until = Date.now();
    await adding;
    await Promise.all([untilServersWell(run), untilReplicasReplaced(cluster)]);
  },
};
