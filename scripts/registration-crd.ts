import { boolean, integer, object, type Schema, text, texts } from './crd-fields.ts';

/** The main fields of a Registration, for `kubectl explain`. The injector judges the values. */
export const REGISTRATION_SPEC: Schema = object("One instance for Consul's catalog, on a node that has no agent.", {
  node: text('A name for the node in Consul. Several Registrations may share one.'),
  address: text("The host's IP address or name."),
  nodeMeta: object("Pairs of text to store in the node's meta."),
  skipNodeUpdate: boolean('Leaves a node that exists as it is.'),
  service: object('The instance.', {
    name: text('The name that callers, intentions and a TerminatingGateway use.'),
    namespace: text("With global.enableConsulNamespaces, the name's namespace; by default, the injector's."),
    id: text('Tells the instances on one node apart; by default, the name.'),
    port: integer('The port that a terminating gateway dials.'),
    address: text("The instance's IP address or host name; by default, the node's."),
    tags: texts("The instance's tags."),
    meta: object("Pairs of text to store in the instance's meta."),
  }),
  check: object('A health check. Consul stores it and does not run it.', {
    checkId: text('Tells the checks on one node apart.'),
    name: text('What Consul shows.'),
    status: text('The status that it is written with: passing, warning or critical.'),
    definition: object('What consul-esm would check, such as tcp or http, with intervalDuration.'),
  }),
});
