import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { startDaemon } from '../../support/daemon.ts';
import { installPrograms, programPath } from '../../support/programs.ts';
import { NODE_IP } from '../harness/addresses.ts';
import type { Cluster } from '../harness/cluster.ts';

export const PROMETHEUS = { host: NODE_IP, port: 9090 };
export const PROMETHEUS_URL = `http://${PROMETHEUS.host}:${PROMETHEUS.port}`;

const keep = (label: string, regex: string) => ({
  action: 'keep',
  source_labels: [`__meta_kubernetes_${label}`],
  regex,
});

/** The scrape job that the Prometheus Operator makes of a PodMonitor or a ServiceMonitor. */
function jobOf(cluster: Cluster, { kind, metadata, spec }: any) {
  const [role, owner, portLabel] =
    kind === 'PodMonitor' ? ['pod', 'pod', 'pod_container_port_name'] : ['endpoints', 'service', 'endpoint_port_name'];
  const [{ port, path, relabelings = [] }] = spec.podMetricsEndpoints ?? spec.endpoints;
  return {
    job_name: metadata.name,
    metrics_path: path,
    kubernetes_sd_configs: [{ role, kubeconfig_file: cluster.kubeconfig }],
    relabel_configs: [
      ...Object.entries<string>(spec.selector.matchLabels).map(([key, value]) =>
        keep(`${owner}_label_${key.replace(/\W/g, '_')}`, value),
      ),
      keep(portLabel, port),
      ...relabelings.map(({ sourceLabels, regex, targetLabel }) => ({
        source_labels: sourceLabels,
        regex,
        target_label: targetLabel,
      })),
    ],
  };
}

/** Runs a Prometheus on the first node, which scrapes what these monitors select. */
export async function startPrometheus(cluster: Cluster, monitors: object[]) {
  await installPrograms(['prometheus']);
  const file = join(cluster.folder, 'prometheus.json');
  const global = { scrape_interval: '10s', scrape_timeout: '10s' };
  await writeFile(file, JSON.stringify({ global, scrape_configs: monitors.map((each) => jobOf(cluster, each)) }));
  const [program, ...args] = cluster.onNode([
    programPath('prometheus'),
    `--config.file=${file}`,
    `--storage.tsdb.path=${join(cluster.folder, 'prometheus')}`,
    `--web.listen-address=${PROMETHEUS.host}:${PROMETHEUS.port}`,
  ]);
  // It ends with the cluster, in whose PID namespace it runs.
  const daemon = startDaemon(program, args);
  async function ask(path: string, query: Record<string, string>) {
    const { status, body } = await cluster.get(
      `${PROMETHEUS_URL}/api/v1/${path}?${new URLSearchParams(query).toString()}`,
    );
    if (status !== 200) throw new Error(`${JSON.stringify(query)}: ${JSON.stringify(body)}`);
    return body.data;
  }
  await daemon.until(() => ask('query', { query: 'up' }));
  return { ask };
}
