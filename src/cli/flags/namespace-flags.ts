import type { ConsulNamespaces } from '../../mesh/namespaces/names.ts';
import { parseObjectName } from '../../mesh/values/scalars.ts';
import type { FlagValues } from '../command.ts';
import { defaulted, toggle } from './flag.ts';

export const NAMESPACE_FLAGS = {
  enableConsulNamespaces: toggle("Put the namespace into each name in Consul, so that namespaces' names never meet"),
  flatNamespace: defaulted(
    'NAME',
    parseObjectName,
    'consul',
    "With that, the namespace under which flat names, such as machines', are written. The chart gives its own",
  ),
};

export function consulNamespacesOf(flags: FlagValues<typeof NAMESPACE_FLAGS>): ConsulNamespaces | undefined {
  return flags.enableConsulNamespaces ? { flatNamespace: flags.flatNamespace } : undefined;
}
