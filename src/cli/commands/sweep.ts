import { type ClusterAcl, findClusterAcls } from '../../acl/cluster-acls.ts';
import { deleteAcl } from '../../consul/acl-admin.ts';
import {
  findExternalNames,
  findReplacedInstances,
  findSyncedEntries,
} from '../../controllers/catalog-sync/leftovers.ts';
import type { ClusterClients } from '../../controllers/context.ts';
import { findAddressesToHandBack, handBack } from '../../controllers/cleanup/before-rollback.ts';
import { describeOrphan, type Findings, type Orphan, removeOrphans } from '../../controllers/cleanup/orphans.ts';
import { findOwnOrphans, findConsulK8sOrphans, findRetiredEntries } from '../../controllers/cleanup/find-orphans.ts';
import { SERVICES } from '../../kube/resources.ts';
import { defaultAuthMethod } from '../../mesh/catalog/names.ts';
import { parseText } from '../../mesh/values/scalars.ts';
import { systemClock } from '../../runtime/clock.ts';
import { InvalidValue, messageOf, quote, UsageError } from '../../runtime/errors.ts';
import { type Logger, silentLogger } from '../../runtime/logger.ts';
import { CLUSTER_FLAGS, connectToCluster } from '../wiring/cluster-connection.ts';
import { defineCommand, type FlagValues, type Terminal } from '../command.ts';
import { isConfirmed } from '../confirmation.ts';
import { CONSUL_FLAGS, connectConsul } from '../wiring/consul-connection.ts';
import { optional, toggle } from '../flags/flag.ts';

function parseClusterId(text: string): string {
  if (/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(text)) return text.toLowerCase();
  throw new InvalidValue(`${quote(text)} is not a cluster id; give the whole k8s-cluster-id from its nodes' meta`);
}

const FLAGS = {
  dryRun: toggle('Show what would be removed, and remove nothing'),
  consulK8s: toggle('Also remove what consul-k8s leaked in this cluster'),
  consulK8sAuthMethod: optional('NAME', parseText, "This cluster's auth method of consul-k8s; implies --consul-k8s"),
  removeEmptyNodes: toggle(
    "Also remove this cluster's empty nodes, and address entries with no route; for after uninstalling",
  ),
  removeSynced: toggle("Also remove this cluster's synced instances and ExternalName Services; for after uninstalling"),
  consulK8sSync: optional(
    'NODE',
    parseText,
    "Instead, remove the instances on consul-k8s's sync node that ours replace",
  ),
  retireCluster: optional('ID', parseClusterId, 'Instead, remove all entries of a cluster that no longer exists'),
  beforeRollback: toggle('Instead, hand the addresses of Services back to a release from before stored routes'),
  yes: toggle('Retire the cluster without asking'),
  ...CLUSTER_FLAGS,
  ...CONSUL_FLAGS,
};

type SweepFlags = FlagValues<typeof FLAGS>;

function tally(orphans: Orphan[], acls: ClusterAcl[]): string {
  const counts = ['instance', 'token', 'node'].map((kind) => {
    const { length } = orphans.filter((orphan) => orphan.kind === kind);
    return `${length} ${kind}${length === 1 ? '' : 's'}`;
  });
  if (acls.length > 0) counts.push(`${acls.length} made by acl-init`);
  return counts.join(', ');
}

async function connect(flags: SweepFlags, { env, stderr, signal }: Terminal): Promise<ClusterClients> {
  const warn: Logger['warn'] = (fields, message) => {
    stderr.write(`consul-injector: ${[message, ...Object.values(fields)].join(': ')}\n`);
  };
  const consul = connectConsul(flags, { env, clock: systemClock, logger: { ...silentLogger, warn } });
  const { kube } = await connectToCluster(flags, env);
  const clusterId = await kube.clusterId(signal);
  await consul.followCaSecret(kube, signal);
  // Tokens are looked for even without --acls: a sweep that passed them over would report a clean Consul.
  const authMethod = consul.authMethod ?? defaultAuthMethod(clusterId);
  return { kube, consul: consul.client, clusterId, authMethod, clock: systemClock };
}

async function find(flags: SweepFlags, clients: ClusterClients, { stdout, signal }: Terminal): Promise<Findings> {
  if (flags.retireCluster === clients.clusterId) {
    throw new UsageError(`--retire-cluster: that is the cluster at ${clients.kube.server}, which still exists`);
  }
  const adding = ({ orphans, failures }: Findings, more: Orphan[]): Findings => ({
    orphans: [...orphans, ...more],
    failures,
  });
  if (flags.retireCluster) {
    const retired = await findRetiredEntries(clients.consul, flags.retireCluster, signal);
    return adding(retired, await findSyncedEntries(clients.consul, flags.retireCluster, signal));
  }
  if (flags.consulK8sSync) {
    const { orphans, kept } = await findReplacedInstances(clients, flags.consulK8sSync, signal);
    for (const name of kept) stdout.write(`leaving ${quote(name)}: this cluster has no passing instance of it\n`);
    return { orphans, failures: [] };
  }
  const own = adding(
    await findOwnOrphans(clients, signal, { uninstalling: flags.removeEmptyNodes }),
    flags.removeSynced ? await findSyncedEntries(clients.consul, clients.clusterId, signal) : [],
  );
  if (!flags.consulK8s && !flags.consulK8sAuthMethod) return own;
  const consulK8s = await findConsulK8sOrphans(clients, flags.consulK8sAuthMethod, signal);
  if (!flags.consulK8sAuthMethod) stdout.write('leaving the tokens of consul-k8s: no --consul-k8s-auth-method\n');
  if (consulK8s.unprovenPods > 0) {
    stdout.write(
      `leaving ${consulK8s.unprovenPods} pod(s) of consul-k8s: nothing shows that they were this cluster's\n`,
    );
  }
  return { orphans: [...own.orphans, ...consulK8s.orphans], failures: [...own.failures, ...consulK8s.failures] };
}

/** Removes the orphans, going on past failures, and returns the failures. */
async function remove(
  orphans: Orphan[],
  acls: ClusterAcl[],
  { consul }: ClusterClients,
  { stdout, signal }: Terminal,
): Promise<unknown[]> {
  const removed: Orphan[] = [];
  const onRemoved = (orphan: Orphan): void => {
    removed.push(orphan);
    stdout.write(`removed ${describeOrphan(orphan)}\n`);
  };
  const failures = await removeOrphans(consul, orphans, onRemoved, signal);
  const removedAcls: ClusterAcl[] = [];
  for (const acl of acls) {
    try {
      await deleteAcl(consul, acl.kind, acl.id, signal);
      removedAcls.push(acl);
      stdout.write(`removed ${acl.label}\n`);
    } catch (error) {
      failures.push(error);
    }
  }
  stdout.write(`Removed ${tally(removed, removedAcls)}.\n`);
  return failures;
}

async function removeExternalNames(
  { dryRun }: SweepFlags,
  { kube }: ClusterClients,
  { stdout, signal }: Terminal,
): Promise<void> {
  for (const service of await findExternalNames(kube, signal)) {
    if (!dryRun) await kube.delete(SERVICES, service, signal);
    stdout.write(`${dryRun ? 'would remove' : 'removed'} ExternalName Service ${service.namespace}/${service.name}\n`);
  }
}

async function handAddressesBack(
  { dryRun }: SweepFlags,
  clients: ClusterClients,
  { stdout, signal }: Terminal,
): Promise<void> {
  const addresses = await findAddressesToHandBack(clients, signal);
  for (const name of new Set(addresses.map((address) => address.name))) {
    const own = addresses.filter((address) => address.name === name);
    if (!dryRun) await handBack(clients, name, own, signal);
    for (const { ip, namespace, service } of own) {
      stdout.write(
        `${dryRun ? 'would make' : 'made'} ${ip} (Service ${namespace}/${service}) a manual virtual IP of ${name}\n`,
      );
    }
  }
  stdout.write(`${dryRun ? 'Would hand' : 'Handed'} back ${addresses.length} address(es).\n`);
}

export const sweep = defineCommand({
  name: 'sweep',
  summary: 'Remove from Consul what dead pods have left: instances, tokens and empty nodes',
  flags: FLAGS,
  async run(flags, terminal) {
    const { stdout, stderr, signal } = terminal;
    if (flags.retireCluster && (flags.consulK8s || flags.consulK8sAuthMethod || flags.removeEmptyNodes)) {
      throw new UsageError('--retire-cluster goes with neither --consul-k8s nor --remove-empty-nodes; run it alone');
    }
    if (flags.retireCluster && flags.removeSynced) {
      throw new UsageError(
        "--remove-synced is for this cluster; --retire-cluster removes the other's synced instances by itself",
      );
    }
    const others = [
      flags.retireCluster,
      flags.removeSynced,
      flags.removeEmptyNodes,
      flags.consulK8s,
      flags.consulK8sAuthMethod,
    ];
    if (flags.consulK8sSync && others.some(Boolean))
      throw new UsageError('--consul-k8s-sync goes only with --dry-run; run it alone');
    if (flags.beforeRollback && [...others, flags.consulK8sSync].some(Boolean))
      throw new UsageError('--before-rollback goes only with --dry-run; run it alone');
    const clients = await connect(flags, terminal);
    if (flags.beforeRollback) return handAddressesBack(flags, clients, terminal).then(() => 0);
    const { orphans, failures } = await find(flags, clients, terminal);
    if (flags.removeSynced) await removeExternalNames(flags, clients, terminal);
    const acls = flags.retireCluster ? await findClusterAcls(clients.consul, flags.retireCluster, signal) : [];
    const toConfirm = orphans.length + acls.length > 0 && !flags.yes ? flags.retireCluster : undefined;
    if (flags.dryRun || toConfirm) {
      for (const orphan of orphans) stdout.write(`would remove ${describeOrphan(orphan)}\n`);
      for (const { label } of acls) stdout.write(`would remove ${label}\n`);
      stdout.write(`Would remove ${tally(orphans, acls)}.\n`);
    }
    if (!flags.dryRun) {
      const question = `If cluster ${toConfirm} still runs, this cuts its pods off. Type "yes" to remove all of the above: `;
      if (toConfirm && !(await isConfirmed(question, terminal))) {
        throw new Error('not confirmed, so nothing was removed; answer "yes", or give --yes');
      }
      for (const failure of await remove(orphans, acls, clients, terminal)) failures.push(failure);
    }
    for (const message of new Set(failures.map(messageOf))) stderr.write(`consul-injector: ${message}\n`);
    return failures.length > 0 ? 1 : 0;
  },
});
