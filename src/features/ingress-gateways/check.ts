import { readEntry } from '../../consul/config-entries.ts';
import { type Check, info, warning } from '../../diagnose/doctor/check.ts';
import { reachConsul } from '../../diagnose/doctor/consul-access.ts';
import { asSentence } from '../../diagnose/trace/step.ts';
import { valuesAt } from '../../mesh/config-entries/spec-fields.ts';
import { inShortNames } from '../../mesh/config-entries/translation.ts';
import { listenerFaults } from './listeners.ts';

export const ingressGatewaysCheck: Check = {
  id: 'ingress-gateways',
  title: 'every ingress gateway has listeners that lead to their services',
  async *run(installation, signal) {
    const { gateways, consulNamespaces } = installation.settings;
    const consul = await reachConsul(installation, signal);
    for (const { name, namespace, account } of gateways.filter(({ kind }) => kind === 'ingress-gateway')) {
      const entry = await readEntry(consul, 'ingress-gateway', name, signal);
      if (valuesAt(entry, 'listeners').length === 0) {
        yield warning(
          `ingress gateway ${name} has no listener, so it refuses every connection although it is Ready`,
          `Apply an IngressGateway named ${name} in namespace ${namespace}, and see that it is synced.`,
        );
      }
      const service = (await installation.reads.services(namespace)).find((each) => each.name === account);
      const written = (text: string): string => inShortNames(text, { namespace, consulNamespaces });
      for (const fault of await listenerFaults({ consul, gateways, serviceOf: () => service, signal }, name, entry)) {
        const finding = fault.kind === 'default-host' ? info : warning;
        yield finding(written(`ingress gateway ${name}: ${fault.cause}`), asSentence(written(fault.remedy)));
      }
    }
  },
};
