/** Why a custom resource is not in force, as its status reports it. */
export interface Problem {
  /** The reason of the `Synced` condition. */
  reason: string;
  message: string;
  /** Consul gave no verdict, so a write may have taken effect. */
  isUnconfirmed?: true;
}
