import type { StoredService } from '../../consul/catalog.ts';
import { staticClusters } from '../../mesh/envoy/static-clusters.ts';
import { positiveNumber } from '../../mesh/envoy/proxy-settings.ts';
import { POD_FILES } from '../../mesh/pods/contract.ts';
import type { PodVolume } from '../volume/pod-volume.ts';
import { drainListener } from './drain-listener.ts';

/**
 * Writes the file that Envoy merges with the dataplane's bootstrap configuration. `proxy` is as registered, with central
 * configuration merged in.
 */
export function writeBootstrap(volume: PodVolume, index: number, proxy: StoredService['Proxy']): void {
  const resources = {
    listeners: [drainListener(volume, index)],
    clusters:
      proxy?.Mode === 'transparent' ? staticClusters(positiveNumber(proxy.Config?.local_connect_timeout_ms)) : [],
  };
  volume.write(POD_FILES.envoyConfig(index), JSON.stringify({ static_resources: resources }));
}
