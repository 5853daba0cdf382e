import { basename } from 'node:path/posix';
import type { V1Volume, V1VolumeMount } from '@kubernetes/client-node';
import { TOKEN_LOST_ANNOTATION } from '../../mesh/keys.ts';
import { DATA_DIR, POD_FILES, POD_INFO_DIR } from '../../mesh/pods/contract.ts';
import type { Plan } from '../plan/plan.ts';

export const DATA_MOUNT: V1VolumeMount = { name: 'consul-connect-inject-data', mountPath: DATA_DIR };
export const POD_INFO_MOUNT: V1VolumeMount = { name: 'consul-injector-pod', mountPath: POD_INFO_DIR, readOnly: true };

const DATA_VOLUME: V1Volume = { name: DATA_MOUNT.name, emptyDir: { medium: 'Memory' } };

/** The service-account token has no audience, because Consul's TokenReview of it asks for none. */
const POD_INFO_VOLUME: V1Volume = {
  name: POD_INFO_MOUNT.name,
  projected: {
    sources: [
      { serviceAccountToken: { path: basename(POD_FILES.accountToken), expirationSeconds: 3600 } },
      {
        downwardAPI: {
          items: [
            {
              path: basename(POD_FILES.tokenLostMark),
              fieldRef: { fieldPath: `metadata.annotations['${TOKEN_LOST_ANNOTATION}']` },
            },
          ],
        },
      },
    ],
  },
};

/** Only the pod's own account can be projected, so any other service logs in with a Secret named after that service. */
export function accountMount({ settings, account }: Plan, service: string, index: number): V1VolumeMount | undefined {
  if (!settings.consul.authMethod || service === account) return undefined;
  return { name: `consul-injector-account-${index}`, mountPath: `/consul/serviceaccount-${service}`, readOnly: true };
}

/** Only the lifecycle container logs in to Consul, so only it mounts the service-account tokens. */
export function lifecycleMounts(plan: Plan): V1VolumeMount[] {
  return [
    DATA_MOUNT,
    POD_INFO_MOUNT,
    ...plan.naming.names.flatMap((name, index) => accountMount(plan, name, index) ?? []),
  ];
}

export function ownVolumes(plan: Plan): V1Volume[] {
  const volumes = [DATA_VOLUME, POD_INFO_VOLUME];
  plan.naming.names.forEach((name, index) => {
    const mount = accountMount(plan, name, index);
    if (mount) volumes.push({ name: mount.name, secret: { secretName: name } });
  });
  return volumes;
}
