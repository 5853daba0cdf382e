import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { programPath } from '../../support/programs.ts';
import type { Call } from '../faults/verdict.ts';
import type { Cluster } from '../harness/cluster.ts';

/**
 * Runs in a pod. Each line of its input maps targets to hosts, which it calls in turn, each time on a new connection
 * and with no retry. Of a headless Service's addresses it takes any one.
 */
const CLIENT = `
  const { text } = require('stream/consumers');
  let [targets, turns] = [[], 0];
  const lookup = (host, options, done) =>
    dns.lookup(host, { all: true, family: 4 }, (error, all) => done(error, all && [all[Math.floor(Math.random() * all.length)]]));
  const call = (host) => new Promise((resolve, reject) => {
    http.get('http://' + host + '/where', { agent: false, lookup, signal: AbortSignal.timeout(10000) }, (response) =>
      response.statusCode === 200 ? resolve(text(response)) : reject(new Error('status ' + response.resume().statusCode)),
    ).on('error', reject);
  });
  const timer = setInterval(async () => {
    if (targets.length === 0) return;
    const [turn, began] = [turns++, Date.now()];
    const [service, host] = targets[turn % targets.length];
    const outcome = await call(host).then((answeredBy) => ({ answeredBy }), (error) => ({ error: error.code ?? error.message }));
    console.log(JSON.stringify({ service, turn, began, ended: Date.now(), ...outcome }));
  }, 40);
  readline.createInterface({ input: process.stdin })
    .on('line', (line) => (targets = Object.entries(JSON.parse(line))))
    .on('close', () => clearInterval(timer));`;

/** Makes calls from the pod's app container, and adds each to `calls`, with the port after its Service and its pod. */
export function startCaller(cluster: Cluster, namespace: string, caller: string, calls: Call[]) {
  const exec = ['exec', '--stdin', `--namespace=${namespace}`, caller, '--container=app', '--'];
  const [program, ...args] = cluster.onNode([programPath('kubectl'), ...exec, 'node', '-e', CLIENT]);
  const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  createInterface({ input: child.stdout }).on('line', (line) => calls.push({ caller, ...JSON.parse(line) }));
  return {
    call: (hosts: Record<string, string>) => child.stdin.write(`${JSON.stringify(hosts)}\n`),
    /** Waits for the calls under way. */
    async stop() {
      child.stdin.end();
      await closed;
    },
  };
}
