import type { V1Sysctl } from '@kubernetes/client-node';
import { PORT_START_SYSCTL } from '../../mesh/pods/low-ports.ts';
import { nonEmptyMap, without } from '../draft.ts';
import { merge } from '../merge.ts';
import type { Part } from './part.ts';

/** Not the proxy's lowest port: containerd 2 gives every pod 0, and a higher value would take ports from the app. */
const ALL_PORTS: V1Sysctl = { name: PORT_START_SYSCTL, value: '0' };

const isOurs = ({ name, value }: V1Sysctl): boolean => name === ALL_PORTS.name && value === ALL_PORTS.value;

/**
 * Lets the proxy listen below port 1024, by a sysctl that Pod Security `restricted` allows. NET_BIND_SERVICE would not
 * do: a process that is not root gets it only from a program file that has it, which not every proxy image holds.
 */
export const lowPorts: Part = {
  add({ spec }, { opensLowPorts }, undo) {
    if (!opensLowPorts) return;
    const { securityContext: context } = spec;
    const sysctls = context?.sysctls;
    undo.lowPorts = {
      contextWas: context && nonEmptyMap(context) ? undefined : context && {},
      sysctlsWas: sysctls?.length ? undefined : sysctls && [],
    };
    spec.securityContext = merge(context, { sysctls: [...(sysctls ?? []), ALL_PORTS] });
  },

  remove({ spec }, { lowPorts: was }) {
    const { securityContext: context } = spec;
    if (!was || !context?.sysctls?.some(isOurs)) return;
    // The types leave out the null that a manifest may have had.
    const sysctls = without(context.sysctls, isOurs) ?? (was.sysctlsWas as V1Sysctl[] | undefined);
    spec.securityContext = nonEmptyMap({ ...context, sysctls }) ?? (was.contextWas as object | undefined);
  },
};
