// Istio's Bookinfo, with a Service for each version.
import { account, service } from '../harness/workloads.ts';
import { call, type LookAlike, workload } from './look-alike.ts';

const PORT = 9080;
const VERSIONS = { details: ['v1'], ratings: ['v1'], reviews: ['v1', 'v2', 'v3'], productpage: ['v1'] };
const SCRAPED = { 'prometheus.io/scrape': 'true', 'prometheus.io/port': `${PORT}`, 'prometheus.io/path': '/metrics' };
/** The last is the call with which its guide checks the installation. */
const CALLS = [
  ['productpage-v1', 'details'],
  ['productpage-v1', 'reviews'],
  ['reviews-v2', 'ratings'],
  ['reviews-v3', 'ratings'],
  ['ratings-v1', 'productpage'],
];

const ports = [{ name: 'http', port: PORT }];
const apps = Object.entries(VERSIONS);

export const bookinfo: LookAlike = {
  objects: [
    ...apps.flatMap(([app, versions]) => [
      service(app, { ports }),
      account(`bookinfo-${app}`),
      ...versions.map((version) =>
        workload({
          name: `${app}-${version}`,
          account: `bookinfo-${app}`,
          labels: { app, version },
          ports: [{ containerPort: PORT }],
          annotations: app === 'productpage' ? SCRAPED : undefined,
        }),
      ),
    ]),
    ...apps.flatMap(([app, versions]) =>
      versions.map((version) => service(`${app}-${version}`, { selector: { app, version }, ports })),
    ),
  ],
  intentions: {
    'bookinfo-details': ['bookinfo-productpage'],
    'bookinfo-reviews': ['bookinfo-productpage'],
    'bookinfo-ratings': ['bookinfo-reviews'],
    'bookinfo-productpage': ['bookinfo-ratings'],
  },
  calls: CALLS.flatMap(([from, app]) => {
    const pods: string[] = VERSIONS[app].map((version) => `${app}-${version}`);
    return [call(from, app, PORT, pods), ...pods.map((pod) => call(from, pod, PORT, [pod]))];
  }),
};
