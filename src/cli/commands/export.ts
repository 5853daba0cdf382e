import { listEntries } from '../../consul/config-entries.ts';
import { isConsulError } from '../../consul/errors.ts';
import { exportRegistrations } from '../../features/terminating-gateways/registrations/export.ts';
import { readRegistration } from '../../features/terminating-gateways/registrations/resource.ts';
import { fromData } from '../../manifest/value.ts';
import { writeYaml } from '../../manifest/write-yaml.ts';
import { nameOfEntry } from '../../mesh/config-entries/entry.ts';
import { resourceOf } from '../../mesh/config-entries/export.ts';
import { CONFIG_KINDS } from '../../mesh/config-entries/kinds.ts';
import { isInherited, isRefreshEntry, MARK } from '../../mesh/config-entries/ownership.ts';
import { readResource } from '../../mesh/config-entries/resource.ts';
import { specProblem } from '../../mesh/config-entries/rules.ts';
import { systemClock } from '../../runtime/clock.ts';
import { quote } from '../../runtime/errors.ts';
import { silentLogger } from '../../runtime/logger.ts';
import { defineCommand } from '../command.ts';
import { toggle } from '../flags/flag.ts';
import { consulNamespacesOf, NAMESPACE_FLAGS } from '../flags/namespace-flags.ts';
import { CONSUL_FLAGS, connectConsul } from '../wiring/consul-connection.ts';

export const exportEntries = defineCommand({
  name: 'export',
  summary: "Print Consul's config entries and outside services as resources that adopt them when applied",
  flags: {
    unmanaged: toggle('Leave out the entries that were written from a resource, in any cluster'),
    ...NAMESPACE_FLAGS,
    ...CONSUL_FLAGS,
  },
  async run(flags, { env, stdout, stderr, signal }) {
    const { client } = connectConsul(flags, { env, clock: systemClock, logger: silentLogger });
    const namespaces = consulNamespacesOf(flags);
    const documents: string[] = [];
    const faults: string[] = [];
    for (const kind of CONFIG_KINDS) {
      const answer = await listEntries(client, kind.consulKind, signal);
      if (answer?.filtered)
        faults.push(`the token may not read every ${kind.consulKind}; use the injector's, or a management token`);
      for (const entry of answer?.body ?? []) {
        // A resource with such an entry's meta would have its own entry deleted by the next refresh.
        if (isRefreshEntry(entry)) continue;
        // The resource with the destination `*` makes it again.
        if (isInherited(entry)) continue;
        if (flags.unmanaged && entry.Meta?.[MARK.source] === 'kubernetes') continue;
        const resource = resourceOf(kind, entry, namespaces);
        const subject = `the ${kind.consulKind} ${quote(nameOfEntry(entry))}`;
        if (!resource) {
          faults.push(`left out ${subject}, as no Kubernetes object can have that name`);
          continue;
        }
        documents.push(writeYaml(fromData(resource)));
        const problem = specProblem(readResource(kind, resource, namespaces));
        if (problem) faults.push(`${subject} will be refused until you mend it: ${problem.message}`);
      }
    }
    try {
      for (const object of await exportRegistrations(client, { namespaces, onlyUnmanaged: flags.unmanaged }, signal)) {
        documents.push(writeYaml(fromData(object)));
        const { name, invalidBecause } = readRegistration(object, { consulNamespaces: namespaces, gateways: [] });
        if (invalidBecause)
          faults.push(`the Registration ${name} will be refused until you mend it: ${invalidBecause}`);
      }
    } catch (error) {
      if (!isConsulError(error, 'permission-denied')) throw error;
      faults.push("the token may not read the whole catalog, so no Registration is printed; use the injector's");
    }
    stdout.write(documents.join('---\n'));
    for (const fault of faults) stderr.write(`consul-injector: ${fault}\n`);
    // A Consul before 1.11 and a Consul that sees no token both hide entries without saying so.
    if (documents.length === 0)
      stderr.write('consul-injector: found no entry; under ACLs, give a token that may read them\n');
    return faults.length > 0 ? 1 : 0;
  },
});
