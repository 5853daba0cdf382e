// Google's microservices-demo, also called Online Boutique.
import { APP_IMAGE } from '../harness/addresses.ts';
import { account, service } from '../harness/workloads.ts';
import { call, type LookAlike, type Workload, workload } from './look-alike.ts';

const SERVERS: Record<string, { protocol: 'http' | 'grpc' | 'redis'; port: number; targetPort?: number }> = {
  frontend: { protocol: 'http', port: 80, targetPort: 8080 },
  adservice: { protocol: 'grpc', port: 9555 },
  currencyservice: { protocol: 'grpc', port: 7000 },
  cartservice: { protocol: 'grpc', port: 7070 },
  'redis-cart': { protocol: 'redis', port: 6379 },
  recommendationservice: { protocol: 'grpc', port: 8080 },
  checkoutservice: { protocol: 'grpc', port: 5050 },
  emailservice: { protocol: 'grpc', port: 5000, targetPort: 8080 },
  paymentservice: { protocol: 'grpc', port: 50051 },
  shippingservice: { protocol: 'grpc', port: 50051 },
  productcatalogservice: { protocol: 'grpc', port: 3550 },
};
const PROBES = { http: 'httpGet', grpc: 'grpc', redis: 'tcpSocket' };

const CALLERS = {
  frontend: ['loadgenerator'],
  adservice: ['frontend'],
  currencyservice: ['frontend', 'checkoutservice'],
  cartservice: ['frontend', 'checkoutservice'],
  'redis-cart': ['cartservice'],
  recommendationservice: ['frontend'],
  checkoutservice: ['frontend'],
  emailservice: ['checkoutservice'],
  paymentservice: ['checkoutservice'],
  shippingservice: ['frontend', 'checkoutservice'],
  productcatalogservice: ['frontend', 'checkoutservice', 'recommendationservice'],
};

/** The Deployment, its Service and its account. */
export function server(name: string, accountName = name) {
  const { protocol, port, targetPort = port } = SERVERS[name];
  return [
    workload({
      name,
      account: accountName,
      labels: { app: name },
      ports: [{ containerPort: targetPort }],
      speaksGrpc: protocol === 'grpc',
      probe: { [PROBES[protocol]]: { port: targetPort } },
    }),
    service(name, { ports: [{ name: protocol, port, targetPort }] }),
    ...(accountName === 'default' ? [] : [account(accountName)]),
  ];
}

const waitForFrontend = ['sh', '-c', 'until wget -q -O /dev/null http://frontend; do sleep 2; done'];
const loadGenerator: Workload = {
  name: 'loadgenerator',
  account: 'loadgenerator',
  labels: { app: 'loadgenerator' },
  spec: { initContainers: [{ name: 'frontend-check', image: APP_IMAGE, command: waitForFrontend }] },
};

export const microservicesDemo: LookAlike = {
  objects: [
    ...Object.keys(SERVERS).flatMap((name) => server(name, name === 'redis-cart' ? 'default' : name)),
    service('frontend-external', { type: 'LoadBalancer', selector: { app: 'frontend' } }),
    workload(loadGenerator),
    account(loadGenerator.account),
  ],
  intentions: CALLERS,
  calls: Object.entries(CALLERS).flatMap(([name, callers]) => {
    const { protocol, port, targetPort } = SERVERS[name];
    return callers
      .map((from) => call(from, name, port, [name], targetPort))
      .map((made) => (protocol === 'grpc' ? { ...made, url: made.url.replace('http', 'h2') } : made));
  }),
};
