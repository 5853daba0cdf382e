import type { V1Secret } from '@kubernetes/client-node';
import type { KubeClient } from '../kube/client.ts';
import { pathOf, SECRETS } from '../kube/resources.ts';

export interface SecretName {
  namespace: string;
  name: string;
}

/** A Secret as it was read, which may be missing. */
export interface SeenSecret {
  /** Such as `Secret consul/consul-ca-cert`, for messages. */
  description: string;
  /** Empty if the Secret or the key is missing. */
  text(key: string): string;
  /** Null removes a key, and other keys stay. Fails with 409 if someone has written the Secret since it was read. */
  write(texts: Record<string, string | null>): Promise<void>;
}

/** Server-side apply, because RBAC can limit it to one name, and cannot limit a POST. */
function createEmpty(kube: KubeClient, secret: SecretName, signal: AbortSignal): Promise<V1Secret> {
  return kube.call(
    {
      method: 'PATCH',
      path: pathOf(SECRETS, secret),
      query: { fieldManager: 'consul-injector' },
      contentType: 'application/apply-patch+yaml',
      body: { apiVersion: 'v1', kind: 'Secret', metadata: { name: secret.name } },
    },
    signal,
  );
}

export async function readSecret(kube: KubeClient, secret: SecretName, signal: AbortSignal): Promise<SeenSecret> {
  const description = `Secret ${secret.namespace}/${secret.name}`;
  const seen = await kube.get(SECRETS, secret, signal);
  return {
    description,
    text: (key) => Buffer.from(seen?.data?.[key] ?? '', 'base64').toString(),
    async write(texts) {
      const base = seen ?? (await createEmpty(kube, secret, signal));
      if (!seen && base.data) throw new Error(`someone else has just made ${description}`);
      const data = Object.fromEntries(
        Object.entries(texts).map(([key, text]) => [key, text && Buffer.from(text).toString('base64')]),
      );
      const metadata = { resourceVersion: base.metadata?.resourceVersion };
      await kube.patch(SECRETS, secret, 'merge', { metadata, data }, signal);
    },
  };
}
