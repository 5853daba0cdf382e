import { routedByOf, type RoutedBy } from '../../inject/routing.ts';
import type { StoredRoute } from '../../mesh/routing/stored-route.ts';
import type { StoredRoutes } from '../stored-routes.ts';
import { tableOf } from './report.ts';

/** One ClusterIP in a stored route. `--output json` prints these as they are, so keep the fields. */
export interface RouteStatus {
  namespace: string;
  service: string;
  clusterIp: string;
  nameInConsul: string;
  /** `nobody` for an address that is being withdrawn. */
  routedBy: RoutedBy;
  phase: StoredRoute['phase'];
}

/** The addresses of one namespace's Services, or of all. Services with no pods are among them. */
export function routeStatuses(routes: StoredRoutes, only: string | undefined): RouteStatus[] {
  const rows = routes.all().flatMap(({ name: nameInConsul, phase, addresses }) =>
    addresses.map(({ namespace, service, ip: clusterIp, form }) => ({
      namespace,
      service,
      clusterIp,
      nameInConsul,
      routedBy: routedByOf(form),
      phase,
    })),
  );
  return rows
    .filter(({ namespace, service }) => service !== '' && (only ?? namespace) === namespace)
    .sort((a, b) => a.namespace.localeCompare(b.namespace) || a.service.localeCompare(b.service));
}

const COLUMNS: [heading: string, cell: (row: RouteStatus) => string][] = [
  ['NAMESPACE', ({ namespace }) => namespace],
  ['SERVICE', ({ service }) => service],
  ['CLUSTER IP', ({ clusterIp }) => clusterIp],
  ['NAME IN CONSUL', ({ nameInConsul }) => nameInConsul],
  ['ROUTED BY', ({ routedBy }) => routedBy],
  ['PHASE', ({ phase }) => phase],
];

export function formatRouteStatus(rows: RouteStatus[], allNamespaces: boolean): string {
  return `${tableOf(rows, COLUMNS.slice(allNamespaces ? 0 : 1)).join('\n')}\n`;
}
