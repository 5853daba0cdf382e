import type { InboundSettings } from '../config-entries/inbound-settings.ts';
import type { ServiceFacts } from '../routing/cluster-facts.ts';
import type { Forecast } from '../routing/forecast.ts';
import type { NetworkPolicyFacts } from './network-policy.ts';

/** A port of a pod that callers can reach without the mesh, and cannot reach once the pod is injected. */
export interface ClosedPort {
  cause: string;
  /** Says what each choice leaves open. It starts in lower case, to follow the cause. */
  remedy: string;
  /** The Service or NetworkPolicy that exposes the port. Absent if the pod itself does. */
  offeredBy?: ServiceFacts | NetworkPolicyFacts;
}

/** What is known of the cluster around a pod. */
export interface Surroundings {
  forecast: Forecast;
  inboundSettingsOf: (name: string) => InboundSettings;
}

export const describeClosedPort = ({ cause, remedy }: ClosedPort): string => `${cause}; ${remedy}`;
