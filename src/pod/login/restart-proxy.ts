import { POD_FILES } from '../../mesh/pods/contract.ts';
import { withTimeLimit } from '../../runtime/time-limit.ts';
import type { PodContext } from '../context.ts';
import { postShutdown, quitEnvoy } from '../envoy/admin.ts';
import type { PodService } from '../volume/init-state.ts';

const TIMEOUT_MS = 5000;

/**
 * Has the kubelet restart the proxy, which reads its token only at start, and leave the app running. Returns false if
 * the proxy could not be reached.
 */
export async function restartProxy(service: PodService, { volume }: PodContext, signal: AbortSignal): Promise<boolean> {
  const { index, shutdownUrl, envoy } = service;
  if (!shutdownUrl) {
    volume.write(POD_FILES.restartRequest(index), '');
    return true;
  }
  return withTimeLimit(TIMEOUT_MS, signal, (limit) =>
    envoy ? quitEnvoy(envoy.adminUrl, limit) : postShutdown(new URL(shutdownUrl), limit),
  );
}
