import { hasStatus } from '../kube/client.ts';

/** For `catch`: a read that the user has no right to gives undefined, and any other error stays one. */
export function unlessForbidden(error: unknown): undefined {
  if (!hasStatus(error, 403)) throw error;
}
