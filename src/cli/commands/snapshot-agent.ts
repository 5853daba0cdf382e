import { readSecretKey } from '../../acl/secret-key.ts';
import { noteSnapshot, type SnapshotNote } from '../../kube/snapshot-status.ts';
import { parseObjectName, parseText, wholeNumber } from '../../mesh/values/scalars.ts';
import { backoffDelay } from '../../runtime/backoff.ts';
import { systemClock as clock } from '../../runtime/clock.ts';
import { messageOf, UsageError } from '../../runtime/errors.ts';
import { keepHeapSmall } from '../../runtime/heap.ts';
import { keepSnapshots } from '../../snapshots/directory.ts';
import { defineCommand } from '../command.ts';
import { defaulted, duration, optional } from '../flags/flag.ts';
import { SERVER_FLAGS } from '../flags/server-flags.ts';
import { CLUSTER_FLAGS, connectToCluster } from '../wiring/cluster-connection.ts';
import { CONSUL_FLAGS, connectConsul } from '../wiring/consul-connection.ts';
import { serverLogger } from '../wiring/server-logger.ts';

const RETRY = { initialMs: 1000, maxMs: 60_000 };

export const snapshotAgent = defineCommand({
  name: 'snapshot-agent',
  summary: 'Save a snapshot of Consul at each interval, and keep the newest',
  flags: {
    directory: defaulted('PATH', parseText, '/snapshots', 'Where the snapshots are kept'),
    interval: duration('1h', 'The time from one snapshot to the next'),
    keep: defaulted('N', wholeNumber(1, 100_000), '24', 'How many snapshots of this Consul to keep'),
    statusConfigMap: defaulted(
      'NAME',
      parseObjectName,
      'consul-snapshots',
      'Where to note the last result, for doctor',
    ),
    bootstrapSecret: optional('NAME', parseObjectName, 'A Secret with the token to use, read before each snapshot'),
    bootstrapSecretKey: defaulted('KEY', parseText, 'token', "The token's key in that Secret"),
    logLevel: SERVER_FLAGS.logLevel,
    ...CLUSTER_FLAGS,
    ...CONSUL_FLAGS,
  },
  async run(flags, { env, signal }) {
    if (flags.interval < 1000) throw new UsageError('--interval: snapshots are named by the second; give 1s or more');
    keepHeapSmall();
    const logger = serverLogger(flags.logLevel);
    const { kube, namespace } = await connectToCluster(flags, env);
    const consul = connectConsul(flags, { env, clock, logger });
    await consul.followCaSecret(kube, signal);
    const schedule = { directory: flags.directory, intervalMs: flags.interval, keep: flags.keep };
    const secret = flags.bootstrapSecret && { namespace, name: flags.bootstrapSecret, key: flags.bootstrapSecretKey };
    const note = (result: SnapshotNote): Promise<void> =>
      noteSnapshot(kube, { namespace, name: flags.statusConfigMap }, result, signal);

    let failures = 0;
    while (!signal.aborted) {
      try {
        const token = secret ? await readSecretKey(kube, secret, signal) : consul.token();
        const client = consul.client.with({ token: () => token });
        const { name, takenAt } = await keepSnapshots(client, schedule, clock.now(), signal);
        logger.info({ file: name }, 'the newest snapshot');
        await note({ newest: name, takenAt: new Date(takenAt).toISOString(), failure: '' });
        failures = 0;
        await clock.sleep(takenAt + flags.interval - clock.now(), signal);
      } catch (error) {
        if (signal.aborted) break;
        logger.warn({ cause: messageOf(error) }, 'cannot keep the snapshots up to date');
        // If the API server is the cause, the line above has said so.
        await note({ failure: messageOf(error) }).catch(() => {});
        await clock.sleep(backoffDelay(RETRY, ++failures), signal);
      }
    }
    return 0;
  },
});
