import type { PodIdentity } from '../../mesh/catalog/names.ts';
import type { InitService, ProxyKind } from '../../mesh/pods/contract.ts';
import { OWN_FILES, type PodVolume } from './pod-volume.ts';

export interface PodService extends InitService {
  /** The service's position among the pod's services, which is part of its files' names. */
  index: number;
  /** A port that is open for as long as the service's proxy runs. */
  proxyPort: number;
}

/** What the pod has joined as. The preStop hook undoes that from here, also after a restart of the container. */
export interface InitState {
  version: 1;
  pod: PodIdentity;
  consulNode: string;
  consulAddresses: string[];
  tlsServerName: string | undefined;
  /** Absent with ACLs off. */
  authMethod: string | undefined;
  proxy: ProxyKind;
  /** Where the dataplanes reach the relay to Consul. With one, their config files are named pipes. */
  relayHost?: string | undefined;
  services: PodService[];
  /** Every service has logged in and is registered. */
  joined: boolean;
}

export function saveInitState(volume: PodVolume, state: InitState): void {
  volume.write(OWN_FILES.initState, JSON.stringify(state));
}

/** The saved state. Undefined until the pod has begun to join. */
export function loadInitState(volume: PodVolume): InitState | undefined {
  const text = volume.read(OWN_FILES.initState);
  if (text === undefined) return undefined;
  const saved = JSON.parse(text) as { version: unknown };
  // With a moving image tag, a restarted container can be of another release than init was.
  if (saved.version !== 1)
    throw new Error(`init saved its state as version ${String(saved.version)}; this release reads version 1`);
  return saved as InitState;
}
