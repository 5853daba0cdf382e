import { type AddressForm, STORED_ROUTES, storedRouteIn } from '../../../src/mesh/routing/stored-route.ts';
import { eventually } from '../../support/eventually.ts';
import type { Cluster } from './cluster.ts';
import { RELEASE_NAMESPACE } from './installation.ts';
import { PATIENCE } from './test-namespace.ts';

export async function storedRoutes(cluster: Cluster) {
  const query = new URLSearchParams(STORED_ROUTES).toString();
  const list = await cluster.ok('GET', `/api/v1/namespaces/${RELEASE_NAMESPACE}/configmaps?${query}`);
  return (list.items as any[]).map(storedRouteIn);
}

/** Waits until the name's route has settled with the Service's address in that form. */
export const untilForm = (cluster: Cluster, name: string, service: string, form: AddressForm) =>
  eventually(async () => {
    const route = (await storedRoutes(cluster)).find((each) => each.name === name);
    const address = route?.addresses.find((each) => each.service === service);
    if (route?.phase !== 'Settled' || address?.form !== form)
      throw new Error(`${service} is not settled as ${form}: ${JSON.stringify(route)}`);
  }, PATIENCE);
