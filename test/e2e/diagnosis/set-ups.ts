import { describe, expect } from 'vitest';
import { trace } from '../../../src/cli/commands/trace.ts';
import { eventually } from '../../support/eventually.ts';
import { test } from '../harness/fixtures.ts';
import type { MeshConsul } from '../harness/mesh-consul.ts';
import type { TestNamespace } from '../harness/test-namespace.ts';
import { pod, service, type WorkloadOptions } from '../harness/workloads.ts';
import type { Laptop } from './laptop.ts';

export interface Call {
  /** The calling pod. */
  from: string;
  url: string;
  method?: 'POST';
  /** The pod that should answer. */
  to: string;
}

export interface SetUp extends Call {
  name: string;
  /** The set-up cannot be made with this run's proxy. */
  skip?: boolean;
  arrange?(): Promise<unknown>;
  /** Runs before each trace, for a fault that the mesh would mend by itself. */
  keepBroken?(): Promise<unknown>;
  /** Left out, the call arrives. */
  stopsAt?: string;
  /** What the failed step says, or for a call that arrives, any step. */
  says: RegExp;
  /** What the remedy must say, for `follow` to be what it asks. */
  remedy?: RegExp;
  /** Does what the remedy says, given what `remedy` matched. */
  follow?(match: RegExpExecArray): Promise<unknown>;
  /** The URL that the remedy says to dial instead. */
  redial?(match: RegExpExecArray): string;
}

const SOON = { timeout: 90_000, interval: 1000 };

/** An app that answers with its pod's name at the pod's own address, and not on loopback. */
export const ONLY_AT_POD_ADDRESS = `http.createServer((_, response) => response.end(os.hostname()))
  .listen(8080, os.networkInterfaces().eth0.find(({ family }) => family === 'IPv4').address)`;
/** The pod is ready unless this file exists. */
export const UNREADY_FILE = '/dev/shm/unready';
const FAILS_PROBE_IF_TOLD = `http.createServer(({ url }, response) => response
  .writeHead(url === '/ready' && fs.existsSync('${UNREADY_FILE}') ? 503 : 200).end(os.hostname())).listen(8080)`;
export const READY_UNLESS_TOLD = {
  command: ['node', '-e', FAILS_PROBE_IF_TOLD],
  readinessProbe: {
    httpGet: { path: '/ready', port: 8080 },
    periodSeconds: 1,
    timeoutSeconds: 30,
    failureThreshold: 1,
  },
};

export function traceKit(namespace: TestNamespace, laptop: Laptop) {
  const inPod = (name: string, ...command: string[]) => namespace.exec({ metadata: { name, uid: '' } }, ...command);

  async function traced({ from, url, method }: Call, run = laptop) {
    const args = [from, url, '-n', namespace.name, '-o', 'json', `--method=${method ?? 'GET'}`];
    const { status, stdout, stderr } = await run(trace, ...args);
    if (stderr) throw new Error(stderr);
    const result = JSON.parse(stdout);
    expect(status).toBe(result.arrives === true ? 0 : 1);
    return result;
  }

  /** A real call, which arrives only if the right pod answers it. */
  const arrives = ({ from, url, method, to }: Call) =>
    inPod(from, 'timeout', '10', 'wget', '-qO-', ...(method ? ['--post-data=1'] : []), url).then(
      (answer) => answer === to,
      () => false,
    );

  const untilArrives = (call: Call) =>
    eventually(async () => {
      expect(await arrives(call), 'the real call arrives').toBe(true);
      const { arrives: verdict, steps } = await traced(call);
      expect(verdict, JSON.stringify(steps)).toBe(true);
      return steps;
    }, SOON);

  async function check(setUp: SetUp) {
    await setUp.arrange?.();
    if (!setUp.stopsAt) {
      const steps = await untilArrives(setUp);
      return expect(steps.map(({ message }) => message).join('\n')).toMatch(setUp.says);
    }
    const match = await eventually(async () => {
      await setUp.keepBroken?.();
      const { arrives: verdict, steps } = await traced(setUp);
      const stop = steps.find(({ status }) => status === 'fail');
      expect({ verdict, stop }, JSON.stringify(steps)).toMatchObject({
        verdict: false,
        stop: {
          id: setUp.stopsAt,
          message: expect.stringMatching(setUp.says),
          remedy: expect.stringMatching(setUp.remedy),
        },
      });
      expect(await arrives(setUp), 'the real call arrives').toBe(false);
      return setUp.remedy.exec(stop.remedy);
    }, SOON);
    await setUp.follow?.(match);
    await untilArrives({ ...setUp, url: setUp.redial?.(match) ?? setUp.url });
  }

  const setTarget = (name: string, targetPort: number | string) =>
    namespace.apply(service(name, { ports: [{ name: 'http', port: 80, targetPort }] }));

  /** Makes the pod again, and leaves its Service as it is. */
  async function replace(name: string, options?: WorkloadOptions) {
    await namespace.deletePod({ metadata: { name, uid: '' } }, { gracePeriodSeconds: 1 });
    await namespace.apply(pod(name, options));
    await namespace.untilReady(name);
  }

  /** Deletes the pod's token, after `prepare`. It does neither while the pod has none. */
  async function deleteToken(consul: MeshConsul, name: string, prepare?: () => Promise<unknown>) {
    const { metadata } = await namespace.getPod(name);
    const token = (await consul.ok('GET', '/v1/acl/tokens')).find(({ Description }) =>
      Description.includes(metadata.uid),
    );
    if (!token) return;
    await prepare?.();
    await consul.ok('DELETE', `/v1/acl/token/${token.AccessorID}`);
  }

  return {
    inPod,
    arrives,
    traced,
    untilArrives,
    setTarget,
    replace,
    deleteToken,
    /** The set-ups of a group run in order, each from where the last one left off. Groups run side by side. */
    inOrder: (group: string, setUps: SetUp[]) => {
      describe.concurrent(group, () => {
        for (const setUp of setUps) test(setUp.name, { concurrent: false, skip: setUp.skip }, () => check(setUp));
      });
    },
  };
}
