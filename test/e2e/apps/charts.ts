// Bitnami's Redis, PostgreSQL and RabbitMQ charts, each with replication and a client.
import { account, service } from '../harness/workloads.ts';
import { call, type LookAlike, networkPolicy, workload } from './look-alike.ts';

const HEADLESS = { clusterIP: 'None' };
const HEADLESS_FOR_PEERS = { ...HEADLESS, publishNotReadyAddresses: true };

const labelsOf = (chart: string, component?: string) => ({
  'app.kubernetes.io/name': chart,
  'app.kubernetes.io/instance': chart,
  ...(component && { 'app.kubernetes.io/component': component }),
});

const client = (name: string) => [account(name), workload({ name, account: name, labels: { app: name } })];

/** The charts' probes run the app's own client in the pod. */
const asks = (address: string) => ({ exec: { command: ['wget', '-q', '-O', '/dev/null', `http://${address}`] } });

const REDIS = 6379;
const redisPorts = [{ name: 'tcp-redis', port: REDIS, targetPort: 'redis' }];
const redisSet = (name: string, component: string) =>
  workload({
    name,
    account: `redis-${component}`,
    labels: labelsOf('redis', component),
    serviceName: 'redis-headless',
    ports: [{ name: 'redis', containerPort: REDIS }],
    probe: asks(`127.0.0.1:${REDIS}`),
  });

/** The master and the replicas have an account each, so one headless Service selects two names. */
export const redisChart: LookAlike = {
  objects: [
    networkPolicy('redis', labelsOf('redis'), [REDIS]),
    account('redis-master'),
    account('redis-replica'),
    service('redis-headless', { ...HEADLESS, selector: labelsOf('redis'), ports: redisPorts }),
    service('redis-master', { selector: labelsOf('redis', 'master'), ports: redisPorts }),
    service('redis-replicas', { selector: labelsOf('redis', 'replica'), ports: redisPorts }),
    redisSet('redis-master', 'master'),
    redisSet('redis-replicas', 'replica'),
    ...client('redis-client'),
  ],
  intentions: { 'redis-master': ['redis-client', 'redis-replica'], 'redis-replica': ['redis-client'] },
  calls: [
    call('redis-client', 'redis-master', REDIS, ['redis-master-0']),
    call('redis-client', 'redis-replicas', REDIS, ['redis-replicas-0']),
    call('redis-client', 'redis-master-0.redis-headless', REDIS, ['redis-master-0']),
    call('redis-client', 'redis-replicas-0.redis-headless', REDIS, ['redis-replicas-0']),
    call('redis-replicas-0', 'redis-master-0.redis-headless', REDIS, ['redis-master-0']),
  ],
};

const POSTGRESQL = 5432;
const postgresqlPorts = [{ name: 'tcp-postgresql', port: POSTGRESQL, targetPort: 'tcp-postgresql' }];
const sides = ['primary', 'read'].map((side) => ({
  name: `postgresql-${side}`,
  labels: labelsOf('postgresql', side),
}));

/** The primary and the read replicas share one account, and so one name. */
export const postgresqlChart: LookAlike = {
  objects: [
    ...sides.map(({ name, labels }) => networkPolicy(name, labels, [POSTGRESQL])),
    account('postgresql'),
    ...sides.flatMap(({ name, labels }) => [
      service(`${name}-hl`, { ...HEADLESS_FOR_PEERS, selector: labels, ports: postgresqlPorts }),
      service(name, { selector: labels, ports: postgresqlPorts }),
    ]),
    ...sides.map(({ name, labels }) =>
      workload({
        name,
        account: 'postgresql',
        labels,
        serviceName: `${name}-hl`,
        ports: [{ name: 'tcp-postgresql', containerPort: POSTGRESQL }],
        probe: asks(`127.0.0.1:${POSTGRESQL}`),
      }),
    ),
    ...client('postgresql-client'),
  ],
  intentions: { postgresql: ['postgresql-client', 'postgresql'] },
  calls: [
    ...sides.flatMap(({ name }) => [
      call('postgresql-client', name, POSTGRESQL, [`${name}-0`]),
      call('postgresql-client', `${name}-0.${name}-hl`, POSTGRESQL, [`${name}-0`]),
    ]),
    call('postgresql-read-0', 'postgresql-primary', POSTGRESQL, ['postgresql-primary-0']),
  ],
};

const RABBITMQ = { amqp: 5672, dist: 25672, stats: 15672, epmd: 4369 };
const RABBITMQ_TLS = 5671;
const rabbitmqPorts = (...names: (keyof typeof RABBITMQ)[]) =>
  names.map((name) => ({ name, port: RABBITMQ[name], targetPort: name }));
const brokers = ['rabbitmq-0', 'rabbitmq-1'];

export const rabbitmqChart: LookAlike = {
  objects: [
    networkPolicy('rabbitmq', labelsOf('rabbitmq'), [...Object.values(RABBITMQ), RABBITMQ_TLS]),
    account('rabbitmq'),
    service('rabbitmq-headless', {
      ...HEADLESS_FOR_PEERS,
      selector: labelsOf('rabbitmq'),
      ports: rabbitmqPorts('epmd', 'amqp', 'dist', 'stats'),
    }),
    service('rabbitmq', { selector: labelsOf('rabbitmq'), ports: rabbitmqPorts('amqp', 'epmd', 'dist', 'stats') }),
    workload({
      name: 'rabbitmq',
      account: 'rabbitmq',
      labels: labelsOf('rabbitmq'),
      serviceName: 'rabbitmq-headless',
      replicas: brokers.length,
      ports: Object.entries(RABBITMQ).map(([name, containerPort]) => ({ name, containerPort })),
      // A broker joins the first one before it is ready, and the first one asks for itself by the same name.
      probe: asks(`rabbitmq-0.rabbitmq-headless:${RABBITMQ.dist}`),
    }),
    ...client('rabbitmq-client'),
  ],
  intentions: { rabbitmq: ['rabbitmq-client', 'rabbitmq'] },
  calls: [
    ...Object.values(RABBITMQ).map((port) => call('rabbitmq-client', 'rabbitmq', port, brokers)),
    call('rabbitmq-client', 'rabbitmq-1.rabbitmq-headless', RABBITMQ.amqp, ['rabbitmq-1']),
    ...brokers.flatMap((from) =>
      brokers.flatMap((to) =>
        [RABBITMQ.epmd, RABBITMQ.dist].map((port) => call(from, `${to}.rabbitmq-headless`, port, [to])),
      ),
    ),
  ],
};
