import type { KubeContext } from '../kube/client.ts';
import type { SetUp } from '../kube/controller/manager.ts';
import { SECRETS, VOLUME_CLAIMS } from '../kube/resources.ts';
import { messageOf } from '../runtime/errors.ts';
import { ensureGossipKey, type GossipKeyPlan } from './gossip-key.ts';
import type { SecretName } from './secrets.ts';
import { type CertificatePlan, ensureServerCertificate } from './server-certificate.ts';

const MAX_INTERVAL_MS = 10 * 60_000;

export interface KeeperPlan {
  gossipKey: GossipKeyPlan | undefined;
  certificate: CertificatePlan | undefined;
}

interface Task {
  name: string;
  secrets: SecretName[];
  claims?: GossipKeyPlan['claims'];
  intervalMs: number;
  run(signal: AbortSignal): Promise<void>;
}

function tasksOf({ gossipKey, certificate }: KeeperPlan, context: KubeContext): Task[] {
  const tasks: Task[] = [];
  if (gossipKey) {
    tasks.push({
      name: 'gossip-key',
      secrets: [gossipKey.secret],
      claims: gossipKey.claims,
      intervalMs: MAX_INTERVAL_MS,
      run: (signal) => ensureGossipKey(context, gossipKey, signal),
    });
  }
  if (certificate) {
    tasks.push({
      name: 'server-certificate',
      secrets: [certificate.ca.bundle, certificate.ca.key, certificate.secret],
      intervalMs: Math.min(MAX_INTERVAL_MS, certificate.certLifetimeMs / 12),
      run: (signal) => ensureServerCertificate(context, certificate, signal),
    });
  }
  return tasks;
}

/** Keeps the Secrets that Consul's servers need. `problem` is undefined while all of them are in order. */
export function secretKeeper(plan: KeeperPlan, context: KubeContext): { setUp: SetUp; problem(): string | undefined } {
  const tasks = tasksOf(plan, context);
  const problems = new Map(tasks.map(({ name }) => [name, `has not yet checked the ${name}`]));
  return {
    problem: () => [...problems.values()].join('; ') || undefined,
    setUp(builder) {
      for (const task of tasks) {
        const { name, secrets, claims = [], intervalMs } = task;
        builder.controller({
          name,
          watches: [
            ...secrets.map((secret) => builder.watchObject(SECRETS, secret, name)),
            ...claims.map((claim) => builder.watchObject(VOLUME_CLAIMS, claim, name)),
          ],
          backoff: { initialMs: 200, maxMs: 30_000 },
          resync: { keys: () => [name], intervalMs },
          async reconcile(_, signal) {
            await task.run(signal);
            problems.delete(name);
          },
          logFailure(_, error) {
            problems.set(name, messageOf(error));
            context.logger.error({ task: name, reason: messageOf(error) }, "cannot keep the servers' Secrets");
          },
        });
      }
    },
  };
}
