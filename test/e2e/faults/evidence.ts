import { LIFECYCLE_CONTAINER } from '../../../src/mesh/pods/contract.ts';
import type { Cluster } from '../harness/cluster.ts';
import { RELEASE_NAMESPACE } from '../harness/installation.ts';
import { releasePods } from '../harness/operator.ts';
import type { Life } from './pod-history.ts';
import { type Call, timeOf } from './verdict.ts';

const BEFORE_MS = 10_000;
const AFTER_MS = 5000;
const STAGES = ['created', 'ready', 'leaving', 'gone'] as const;

type Line = { at: number; text: string };

/** Keeps what is needed to explain a wrong call. A pod's log goes with the pod, so it is read as it is written. */
export function collectEvidence(cluster: Cluster, namespace: string) {
  const logged: Line[] = [];
  const lineOf = (pod: string, line: string): Line => {
    const [stamp, ...words] = line.split(' ');
    return {
      at: Date.parse(stamp),
      text: `${pod}: ${words
        .join(' ')
        .replace(/"time":"[^"]*",/, '')
        .slice(0, 300)}`,
    };
  };

  async function follow(pod: string) {
    const query = `container=${LIFECYCLE_CONTAINER}&follow=true&timestamps=true`;
    const lines = await cluster.stream(`/api/v1/namespaces/${namespace}/pods/${pod}/log?${query}`).catch(() => []);
    for await (const line of lines) logged.push(lineOf(pod, line));
  }

  /** What pods did and logged, and the injectors logged, around that call. */
  async function around({ began }: Call, lives: Life[]) {
    const sinceTime = new Date(began - BEFORE_MS).toISOString();
    const injectors = (await releasePods(cluster, 'injector')).map(async ({ metadata: { name } }) => {
      const path = `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods/${name}/log?timestamps=true&sinceTime=${sinceTime}`;
      return `${(await cluster.request('GET', path)).body}`.split('\n').map((line) => lineOf(name.slice(-5), line));
    });
    const stages = lives.flatMap((life) =>
      STAGES.map((stage) => ({ at: life[stage], text: `${life.name} on ${life.pod.spec.nodeName}: ${stage}` })),
    );
    return [...stages, ...logged, ...(await Promise.all(injectors)).flat()]
      .filter(({ at }) => at > began - BEFORE_MS && at < began + AFTER_MS)
      .sort((a, b) => a.at - b.at)
      .map(({ at, text }) => `  ${timeOf(at)} ${text}`)
      .join('\n');
  }

  return { follow, around };
}
