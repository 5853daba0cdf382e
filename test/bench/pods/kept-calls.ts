// An app and its caller, which run in pods as `node -e` and keep one connection between them.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { programPath } from '../../support/programs.ts';
import type { Cluster } from '../../e2e/harness/cluster.ts';
import { APP_PORT } from '../../e2e/harness/workloads.ts';

export const OTHER_PORT = 9090;

/** Each port answers with its number. */
export const SERVER = `
  process.on('SIGTERM', () => process.exit(0));
  for (const port of [${APP_PORT}, ${OTHER_PORT}]) {
    http.createServer({ keepAliveTimeout: 0 }, (request, response) => response.end(String(port))).listen(port);
  }`;

/** For each number that it reads, it makes that many calls, one at a time, and prints their microseconds. */
const CALLER = `
  const { url, port, isHttp } = JSON.parse(process.argv[1]);
  const call = (agent) => new Promise((resolve, reject) => {
    const request = http.get(url, { agent }, (response) => {
      let body = '';
      response.on('data', (chunk) => (body += chunk)).on('end', () => {
        // Envoy names itself only in answers that it has read as HTTP.
        if (body === String(port) && (response.headers.server === 'envoy') === isHttp) resolve(request.reusedSocket);
        else reject(new Error(url + ' answered ' + body + ' with ' + JSON.stringify(response.headers)));
      });
    }).on('error', reject);
  });
  const untilRouted = (tries) => call(false).catch((error) =>
    tries > 0 ? timers.promises.setTimeout(500).then(() => untilRouted(tries - 1)) : Promise.reject(error));
  untilRouted(120).then(async () => {
    const agent = new http.Agent({ keepAlive: true });
    for await (const calls of readline.createInterface(process.stdin)) {
      await call(agent);
      const micros = [];
      while (micros.length < Number(calls)) {
        const sentAt = performance.now();
        if (!(await call(agent))) throw new Error('the connection to ' + url + ' was not kept');
        micros.push(Math.round((performance.now() - sentAt) * 1000));
      }
      console.log(JSON.stringify(micros));
    }
    process.exit(0);
  });`;

interface Target {
  url: string;
  /** The app's port that must answer. */
  port: number;
  isHttp: boolean;
}

/** Starts a caller in a running pod. It fails if the wrong port answers, or if its connection closes within a round. */
export function startCaller(cluster: Cluster, { metadata }, target: Target) {
  const exec = ['exec', '--stdin', `--namespace=${metadata.namespace}`, metadata.name, '--container=app', '--'];
  const [program, ...args] = cluster.onNode([programPath('kubectl'), ...exec, 'node', '-e', CALLER]);
  const child = spawn(program, [...args, JSON.stringify(target)], { stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return {
    async time(calls: number): Promise<number[]> {
      child.stdin.write(`${calls}\n`);
      const { value, done } = await lines.next();
      if (done) throw new Error(`the caller of ${target.url} has ended`);
      return JSON.parse(value);
    },
    stop: () => child.stdin.end(),
  };
}
