import { routedByOf, type RoutedBy } from '../../inject/routing.ts';
import type { StoredRoute } from '../../mesh/routing/stored-route.ts';
import type { NameSpelling } from '../name-spelling.ts';
import type { StoredRoutes } from '../stored-routes.ts';
import { type Column, nameHeading, tableOf } from './report.ts';

/** One ClusterIP in a stored route. `--output json` prints these as they are, so keep the fields. */
export interface RouteStatus {
  namespace: string;
  service: string;
  clusterIp: string;
  nameInConsul: string;
  /** That name as the Service's namespace writes it. */
  meshName: string;
  /** `nobody` for an address that is being withdrawn. */
  routedBy: RoutedBy;
  phase: StoredRoute['phase'];
}

/** The addresses of one namespace's Services, or of all. Services with no pods are among them. */
export function routeStatuses(routes: StoredRoutes, names: NameSpelling, only: string | undefined): RouteStatus[] {
  const rows = routes.all().flatMap(({ name: nameInConsul, phase, addresses }) =>
    addresses.map(({ namespace, service, ip: clusterIp, form }) => ({
      namespace,
      service,
      clusterIp,
      nameInConsul,
      meshName: names.within(namespace, nameInConsul),
      routedBy: routedByOf(form),
      phase,
    })),
  );
  return rows
    .filter(({ namespace, service }) => service !== '' && (only ?? namespace) === namespace)
    .sort((a, b) => a.namespace.localeCompare(b.namespace) || a.service.localeCompare(b.service));
}

const columnsFor = (names: NameSpelling): Column<RouteStatus>[] => [
  ['NAMESPACE', ({ namespace }) => namespace],
  ['SERVICE', ({ service }) => service],
  ['CLUSTER IP', ({ clusterIp }) => clusterIp],
  [nameHeading(names), ({ meshName }) => meshName],
  ['ROUTED BY', ({ routedBy }) => routedBy],
  ['PHASE', ({ phase }) => phase],
];

export function formatRouteStatus(rows: RouteStatus[], names: NameSpelling, allNamespaces: boolean): string {
  return `${tableOf(rows, columnsFor(names).slice(allNamespaces ? 0 : 1)).join('\n')}\n`;
}
