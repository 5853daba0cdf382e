import { programPath } from '../../support/programs.ts';
import type { Cluster } from './cluster.ts';
import { RELEASE_NAMESPACE } from './installation.ts';

const LOG_LINES = 25;

/** What a person would look at first: a namespace's pods, events and logs, and what the installation said of it. */
export async function describeNamespace(cluster: Cluster, namespace: string) {
  const kubectl = (...args: string[]) =>
    cluster.run([programPath('kubectl'), `--namespace=${namespace}`, ...args]).catch(String);
  const since = (await cluster.ok('GET', `/api/v1/namespaces/${namespace}`)).metadata.creationTimestamp;
  const concernsTest = (line: string) =>
    line.includes(namespace) || (/warn|error/i.test(line) && !/test-[0-9a-f]{6}/.test(line));
  const sections = await Promise.all([
    kubectl('get', 'pods', '--output=wide'),
    kubectl('events').then((events) =>
      lastLines(events, (line) => !/Normal +(Pulled|Created|Scheduled)/.test(line), 60),
    ),
    logsIn(cluster, namespace, since, () => true),
    namespace !== RELEASE_NAMESPACE && logsIn(cluster, RELEASE_NAMESPACE, since, concernsTest),
  ]);
  return [`=== namespace ${namespace}`, ...sections].filter(Boolean).join('\n');
}

async function logsIn(cluster: Cluster, namespace: string, since: string, matters: (line: string) => boolean) {
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const logs = [];
  for (const { metadata, status } of (await cluster.ok('GET', pods)).items) {
    for (const { name, restartCount } of [
      ...(status.initContainerStatuses ?? []),
      ...(status.containerStatuses ?? []),
    ]) {
      for (const previous of restartCount > 0 ? [true, false] : [false]) {
        const log = await cluster.request(
          'GET',
          `${pods}/${metadata.name}/log?container=${name}&previous=${previous}&sinceTime=${since}`,
        );
        if (log.status !== 200) continue;
        const lines = lastLines(typeof log.body === 'string' ? log.body : JSON.stringify(log.body), matters, LOG_LINES);
        if (lines) logs.push(`--- ${metadata.name}, ${name}${previous ? ', before its restart' : ''}\n${lines}`);
      }
    }
  }
  return logs.join('\n');
}

const lastLines = (text: string, matters: (line: string) => boolean, count: number) =>
  text.trim().split('\n').filter(matters).slice(-count).join('\n');
