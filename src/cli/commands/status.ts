import { NameSpelling } from '../../diagnose/name-spelling.ts';
import { resourceNotes, statusesWithRefusals, withConsulOpenings } from '../../diagnose/status/mesh-status.ts';
import { formatStale, formatStatus } from '../../diagnose/status/report.ts';
import { formatRouteStatus, routeStatuses } from '../../diagnose/status/route-status.ts';
import { formatSyncStatus, syncStatuses } from '../../diagnose/status/sync-status.ts';
import { couldNotCheck } from '../../diagnose/trace/step.ts';
import { describeWorkload, parseWorkload } from '../../diagnose/workloads.ts';
import { oneOf } from '../../mesh/values/scalars.ts';
import { quote, UsageError } from '../../runtime/errors.ts';
import { defineCommand } from '../command.ts';
import { defaulted, toggle } from '../flags/flag.ts';
import { connectToCluster } from '../wiring/cluster-connection.ts';
import { findInjector, WORKLOAD_SCOPE_FLAGS } from '../wiring/workload-scope.ts';

function readOperand(text: string): string {
  const workload = parseWorkload(text);
  if (!workload) throw new UsageError(`${quote(text)} is not a workload; write one such as deployment/NAME`);
  return describeWorkload(workload);
}

export const status = defineCommand({
  name: 'status',
  summary: 'List the workloads in the mesh: their names, pods in rotation, stale sidecars, and what is open or refused',
  operands: '[KIND/NAME...]',
  flags: {
    output: defaulted('FORMAT', oneOf('text', 'json'), 'text', 'text or json'),
    allNamespaces: toggle('List the workloads of all namespaces'),
    stale: toggle('List only those that a restart would change, as kubectl rollout restart takes them'),
    routes: toggle('List the Services that lead into the mesh instead: their names in Consul, and who routes each'),
    synced: toggle('List the Services of catalog sync instead: their names in Consul, instances and problems'),
    ...WORKLOAD_SCOPE_FLAGS,
  },
  async run(flags, terminal, operands) {
    const { stdout, stderr, env, signal } = terminal;
    const wanted = operands.map(readOperand);
    const namespace = flags.allNamespaces ? undefined : (await connectToCluster(flags, env)).namespace;
    if (flags.routes && (flags.stale || flags.synced || wanted.length > 0))
      throw new UsageError('--routes goes with neither --stale, --synced nor a workload');
    if (flags.synced && (flags.stale || wanted.length > 0))
      throw new UsageError('--synced goes with neither --stale nor a workload');
    const installation = await findInjector(flags, terminal);
    const names = new NameSpelling(installation.settings.consulNamespaces);
    if (flags.routes) {
      const routes = routeStatuses(await installation.reads.routes(), names, namespace);
      const json = `${JSON.stringify(routes, undefined, 2)}\n`;
      stdout.write(flags.output === 'json' ? json : formatRouteStatus(routes, names, flags.allNamespaces));
      return 0;
    }
    if (flags.synced) {
      const synced = await syncStatuses(installation, namespace, signal);
      stdout.write(flags.output === 'json' ? `${JSON.stringify(synced, undefined, 2)}\n` : formatSyncStatus(synced));
      return 0;
    }
    const { rows: all, gap } = await statusesWithRefusals(installation, namespace, signal);
    if (gap) stderr.write(`consul-injector: ${gap}\n`);
    const found = all.filter((row) => wanted.length === 0 || wanted.includes(describeWorkload(row)));
    const where = namespace ? `namespace ${namespace}` : 'any namespace';
    const missing = wanted.find((name) => !found.some((row) => describeWorkload(row) === name));
    if (missing && /^(pod|replicaset|job)\//.test(missing)) {
      throw new Error(`${missing} has no injected pod in ${where}, or is listed under its owner, such as a Deployment`);
    }
    if (missing) throw new Error(`${missing} has no injected pod in ${where}`);
    const rows = flags.stale
      ? found.filter(({ restart }) => restart !== 'same')
      : await withConsulOpenings(installation, found, signal);
    if (flags.output === 'json') stdout.write(`${JSON.stringify(rows, undefined, 2)}\n`);
    else if (flags.stale) {
      const listed = formatStale(rows, flags.allNamespaces);
      stdout.write(listed.stdout);
      stderr.write(listed.stderr);
    } else {
      if (rows.length === 0) stderr.write(`There is no injected pod in ${where}.\n`);
      const unread = (error: unknown): [] => {
        stderr.write(`consul-injector: ${couldNotCheck('the resources', error).message}\n`);
        return [];
      };
      const resources = wanted.length > 0 ? [] : await resourceNotes(installation, namespace).catch(unread);
      stdout.write(formatStatus(rows, resources, names, flags.allNamespaces));
    }
    // A script must not take a list that may be incomplete for the whole.
    return flags.stale && rows.some(({ restart }) => restart === 'unknown') ? 1 : 0;
  },
});
