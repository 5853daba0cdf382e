import type { ProxyPorts } from '../../mesh/pods/contract.ts';
import { OWN_FILES, type PodVolume } from '../volume/pod-volume.ts';
import type { JoinProgress } from './failure.ts';

/** What init needs from Consul to set the rules. */
export interface Joined {
  kind: 'joined';
  proxyPorts: ProxyPorts;
  /** The IP addresses of Consul's servers. */
  serverIps: string[];
}

/** How far the resident process has come. Init waits on this, and tells the user why the pod does not start. */
export type JoinReport =
  | { kind: 'waiting'; progress: JoinProgress }
  /** Retrying will not help. Once init `hasTold` the user, its next run removes the report to ask for another try. */
  | { kind: 'failed'; cause: string; remedy: string; hasTold?: true }
  | Joined;

export function writeReport(volume: PodVolume, report: JoinReport): void {
  volume.write(OWN_FILES.joinReport, JSON.stringify(report));
}

export function readReport(volume: PodVolume): JoinReport | undefined {
  return JSON.parse(volume.read(OWN_FILES.joinReport) ?? 'null') ?? undefined;
}
