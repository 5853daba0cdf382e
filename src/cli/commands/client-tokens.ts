import { Registry } from 'prom-client';
import { addTokenKeeper } from '../../acl/client-agents/token-keeper.ts';
import { ControllerManager } from '../../kube/controller/manager.ts';
import { parseObjectName, parseText } from '../../mesh/values/scalars.ts';
import { systemClock as clock } from '../../runtime/clock.ts';
import { keepHeapSmall } from '../../runtime/heap.ts';
import { defineCommand } from '../command.ts';
import { defaulted, duration, optional } from '../flags/flag.ts';
import { SERVER_FLAGS } from '../flags/server-flags.ts';
import { CLUSTER_FLAGS, connectToCluster } from '../wiring/cluster-connection.ts';
import { CONSUL_FLAGS, connectConsul } from '../wiring/consul-connection.ts';
import { serverLogger } from '../wiring/server-logger.ts';

export const clientTokens = defineCommand({
  name: 'client-tokens',
  summary: 'Give each client agent a token for its own node, and delete the token when its pod has gone',
  flags: {
    account: defaulted('NAME', parseObjectName, 'consul-client', "The service account of the agents' pods"),
    seedSecret: defaulted('NAME', parseObjectName, 'consul-client-tokens', 'The Secret that tokens are derived from'),
    bootstrapSecret: defaulted('NAME', parseObjectName, 'consul-bootstrap-acl-token', "The management token's Secret"),
    bootstrapSecretKey: defaulted('KEY', parseText, 'token', "The management token's key in that Secret"),
    bootstrapSecretNamespace: optional('NAME', parseObjectName, 'Where that Secret is', { shownDefault: 'our own' }),
    resyncInterval: duration('1m', 'How often to look for tokens that Consul has lost'),
    logLevel: SERVER_FLAGS.logLevel,
    ...CLUSTER_FLAGS,
    ...CONSUL_FLAGS,
  },
  async run(flags, { env, signal }) {
    keepHeapSmall();
    const logger = serverLogger(flags.logLevel);
    const { kube, namespace } = await connectToCluster(flags, env);
    const consul = connectConsul(flags, { env, clock, logger });
    await consul.followCaSecret(kube, signal);
    const keeper = {
      kube,
      consul: consul.client,
      logger,
      namespace,
      account: flags.account,
      bootstrapSecret: {
        namespace: flags.bootstrapSecretNamespace ?? namespace,
        name: flags.bootstrapSecret,
        key: flags.bootstrapSecretKey,
      },
      seedSecret: { namespace, name: flags.seedSecret, key: 'seed' },
      resyncMs: flags.resyncInterval,
    };
    const manager = new ControllerManager({ kube, clock, logger, registry: new Registry() });
    await manager.run([(builder) => addTokenKeeper(builder, keeper)], signal);
    return 0;
  },
});
