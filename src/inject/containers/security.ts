import type { V1SecurityContext } from '@kubernetes/client-node';
import type { User, Users } from '../plan/plan.ts';

/** Meets Pod Security `restricted`, whatever the pod's own context says. */
export function restrictedContext({ uid, gid }: User, add?: ['NET_BIND_SERVICE']): V1SecurityContext {
  return {
    runAsUser: uid,
    runAsGroup: gid,
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    capabilities: { drop: ['ALL'], add },
    seccompProfile: { type: 'RuntimeDefault' },
  };
}

/** For setting up redirection. The legacy iptables backend needs NET_RAW; OpenShift's SELinux policy needs more. */
export function redirectingContext({ lifecycle, onOpenShift }: Users): V1SecurityContext {
  return {
    ...restrictedContext(lifecycle),
    runAsUser: 0,
    runAsNonRoot: false,
    capabilities: { drop: ['ALL'], add: ['NET_ADMIN', 'NET_RAW'] },
    ...(onOpenShift && { privileged: true, allowPrivilegeEscalation: true }),
  };
}
