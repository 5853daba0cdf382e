import { Counter } from 'prom-client';
import { duration } from '../../cli/flags/flag.ts';
import { CONFIG_GROUP } from '../../mesh/config-entries/kinds.ts';
import { terminatingNames } from '../../mesh/config-entries/gateway-rules.ts';
import { defineFeature } from '../feature.ts';
import { registrationsCheck, terminatingGatewaysCheck } from './check.ts';
import { LinkKeeper } from './link-keeper.ts';
import { RegistrationCache } from './registrations/cache.ts';
import { addRegistrationController } from './registrations/controller.ts';
import { REGISTRATIONS } from './registrations/resource.ts';
import { validateRegistration } from './registrations/validate.ts';

/** What terminating gateways stand for. Their pods run like those of any gateway. */
export const terminatingGateways = defineFeature({
  // It is on whenever config entries are, since a Registration needs no gateway.
  name: 'links and Registrations',
  flags: {
    registrationInterval: duration('30s', "How often to look for Registrations' instances that have changed in Consul"),
  },
  isOn: (flags) => flags.configEntries,
  permissions: () => [{ group: CONFIG_GROUP, resource: REGISTRATIONS.plural, verbs: ['watch', 'patch'] }],
  checks: [terminatingGatewaysCheck, registrationsCheck],
  startInMesh(flags, parts) {
    const { resources, settings, hooks, manager, registry, consulK8s } = parts;
    if (!resources) return {};
    // The queue tries again from the resource's latest state. A call that kept retrying would write a stale one.
    const consul = parts.consul.with({ retries: 1 });
    const registrations = new RegistrationCache(parts, settings);
    const gateways = terminatingNames(settings.gateways);
    const hasAcls = settings.consul.authMethod !== undefined;
    const keeper = new LinkKeeper({ ...parts, consul, resources, registrations, gateways, hasAcls });
    hooks.entries.push(keeper);
    keeper.reserveNames();

    manager.declare('gateway-rights', 'registration', 'registration-read');
    const writes = new Counter({
      name: 'consul_injector_registration_writes_total',
      help: "Registrations' instances written to Consul or removed from it",
      labelNames: ['operation'],
      registers: [registry],
    });
    for (const operation of ['register', 'deregister']) writes.inc({ operation }, 0);
    const context = { ...parts, consul, registrations, writes, intervalMs: flags.registrationInterval };
    return {
      routes: {
        '/validate-registration': async (request) =>
          validateRegistration(request, { ...settings, registrations, consulK8s }),
      },
      leaderControllers: [keeper.setUp, (builder) => addRegistrationController(builder, context)],
      run: (signal) => registrations.run(signal),
    };
  },
});
