import type { V1MutatingWebhook } from '@kubernetes/client-node';
import { MUTATING_WEBHOOKS } from '../../kube/resources.ts';
import type { NamespaceFacts } from '../../mesh/routing/cluster-facts.ts';
import type { Installation } from '../installation.ts';
import { matchesSelector } from '../../mesh/values/label-selector.ts';

export interface WebhookEntry {
  /** Its MutatingWebhookConfiguration's name. */
  configuration: string;
  hook: V1MutatingWebhook;
}

const includes = (list: string[] | undefined, item: string): boolean =>
  list?.some((listed) => listed === item || listed === '*') ?? false;

/** Every entry in the cluster that is sent new pods. */
export async function podWebhooks({ kube }: Installation, signal: AbortSignal): Promise<WebhookEntry[]> {
  return (await kube.list(MUTATING_WEBHOOKS, {}, signal)).flatMap(({ metadata, webhooks = [] }) =>
    webhooks
      .filter(({ rules }) =>
        rules?.some((rule) => includes(rule.resources, 'pods') && includes(rule.operations, 'CREATE')),
      )
      .map((hook) => ({ configuration: metadata?.name ?? '', hook })),
  );
}

/** This installation's entries that inject users' pods. `skipped` only warns, and `gateways` is for the chart's own. */
export async function injectingEntries(installation: Installation, signal: AbortSignal): Promise<WebhookEntry[]> {
  const entries = await podWebhooks(installation, signal);
  const deployment = installation.deployment()?.name;
  return entries.filter(({ configuration, hook: { name, clientConfig } }) => {
    const { service } = clientConfig;
    const isThisOne = deployment
      ? configuration === deployment || (service?.namespace === installation.namespace && service.name === deployment)
      : (service?.namespace ?? installation.namespace) === installation.namespace;
    return isThisOne && name.includes('consul-injector') && !/^(skipped|gateways)\./.test(name);
  });
}

export async function requireOwnEntries(installation: Installation, signal: AbortSignal): Promise<WebhookEntry[]> {
  const entries = await injectingEntries(installation, signal);
  if (entries.length === 0) throw new Error('the webhook is not registered');
  return entries;
}

export function covers({ hook }: WebhookEntry, { labels }: NamespaceFacts): boolean {
  return matchesSelector(hook.namespaceSelector, labels);
}
