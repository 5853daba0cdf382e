import type { SetUp } from '../kube/controller/manager.ts';
import { ServersVersion } from './catalog/servers-version.ts';
import { LeftoverManualIps } from './cleanup/leftover-manual-ips.ts';
import { addSweepController } from './cleanup/sweep-controller.ts';
import { addTokenController } from './cleanup/token-controller.ts';
import type { ControllerContext } from './context.ts';
import { addNodeAgentController } from './node-agents/controller.ts';
import { addRoleController } from './owners/role-controller.ts';
import { addPodController } from './pods/controller.ts';
import { PodStates } from './pods/pod-states.ts';
import { AddressEntries } from './routes/address-entries.ts';
import { AddressesOnPods } from './routes/addresses-on-pods.ts';
import { addRouteController } from './routes/controller.ts';
import { Routes } from './routes/routes.ts';
import { SettingsCache } from './routes/settings-cache.ts';

/** The controllers that keep Consul's catalog and tokens true to this cluster's pods, and the state that they share. */
export function catalogControllers(context: ControllerContext): SetUp {
  return (builder) => {
    const version = new ServersVersion(context.consul);
    const onPods = new AddressesOnPods();
    const states = new PodStates(context.clusterId, onPods);
    const settings = new SettingsCache(context);
    const routes = new Routes(context.mesh, settings, context.clock);
    const tokens = addTokenController(builder, context, states);
    const pods = addPodController(builder, context, { version, states, routes, onPodGone: () => tokens.collectSoon() });
    const routeController = addRouteController(builder, context, {
      version,
      onPods,
      settings,
      routes,
      entries: new AddressEntries(context, version),
      leftovers: new LeftoverManualIps(context, version),
      renderAllPods: () => states.all().forEach(({ identity }) => pods.queue.add(identity.uid, 'background')),
      waitingPod: (uid) => (states.get(uid)?.isRegistered ? undefined : states.get(uid)?.identity),
      portsKnownAt: (uid) => pods.portsKnownAt(uid),
      renderPod: async (uid) => (await pods.queue.attempt(uid)) || !states.get(uid)?.instances.length,
    });
    addSweepController(builder, context, { version, states, pods, routes: routeController });
    addRoleController(builder, context, { routes, states });
    addNodeAgentController(builder, context);
  };
}
