import { findRole } from '../../consul/acl-admin.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { type Check, error, type Finding, warning } from '../../diagnose/doctor/check.ts';
import { reachConsul } from '../../diagnose/doctor/consul-access.ts';
import type { Installation } from '../../diagnose/installation.ts';
import { wanAddressOf } from '../../mesh/gateways/entry.ts';
import { type Gateway, gatewayRoleName } from '../../mesh/gateways/gateway.ts';

interface Instance {
  Service: { ID: string; Kind?: string };
  Checks: { Status: string }[];
}

async function* checkWanAddress({ reads }: Installation, gateway: Gateway): AsyncGenerator<Finding> {
  const { name, namespace, account, wan } = gateway;
  const service = (await reads.services(namespace)).find((each) => each.name === account);
  // The other sources, and a node port, depend on a pod's node, which always has its address.
  if (wan?.source !== 'Service' || service?.externalBy === 'NodePort') return;
  const address = wanAddressOf(wan, { account }, service);
  if (!('missing' in address)) return;
  yield warning(
    `gateway ${name} has no address for callers from outside, since ${address.missing}`,
    `See kubectl --namespace ${namespace} describe service ${account}. In a cluster with no load balancers, give the gateway's service.type another value.`,
  );
}

async function* checkInConsul(
  { settings, clusterId }: Installation,
  consul: ConsulClient,
  { name, kind, namespace, account }: Gateway,
  signal: AbortSignal,
): AsyncGenerator<Finding> {
  const role = gatewayRoleName(name, clusterId);
  if (settings.consul.authMethod && !(await findRole(consul, role, signal))) {
    yield warning(
      `Consul has no role ${role}, by which gateway ${name} logs in`,
      "Run the chart's ACL Job again, or give the gateway the rights in docs/tasks/gateways.md yourself.",
    );
  }
  const instances = (await consul.get<Instance[] | null>(`/v1/health/service/${name}`, signal)) ?? [];
  const own = instances.filter(({ Service }) => Service.Kind === kind);
  if (!own.some(({ Checks }) => Checks.every(({ Status }) => Status === 'passing'))) {
    yield error(
      `gateway ${name} has no healthy instance in Consul`,
      `See kubectl --namespace ${namespace} describe deployment ${account}, and the Events of its ReplicaSet and pods.`,
    );
  }
  const other = instances.find((each) => !own.includes(each));
  if (other) {
    yield warning(
      `the instance ${other.Service.ID} has the name of gateway ${name}, and is no ${kind}`,
      'Stop what registers it, or give the gateway another name.',
    );
  }
}

export const gatewaysCheck: Check = {
  id: 'gateways',
  title: 'every gateway runs, and has its address',
  async *run(installation, signal) {
    const { gateways } = installation.settings;
    for (const gateway of gateways) yield* checkWanAddress(installation, gateway);
    const consul = await reachConsul(installation, signal);
    for (const gateway of gateways) yield* checkInConsul(installation, consul, gateway, signal);
  },
};
