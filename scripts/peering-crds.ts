import type { PeeringKind } from '../src/features/peering/resource.ts';
import { integer, type Schema, text } from './crd-fields.ts';

const SECRET: Record<string, Schema> = {
  name: text("The Secret's name, in this namespace. The chart's peering.secretNames must list it."),
  key: text('The key that holds the token.'),
  backend: text('kubernetes.'),
};

export const PEERING_DESCRIPTIONS: Record<PeeringKind['kind'], string> = {
  PeeringAcceptor: "Makes a token with which another cluster can peer with this one. Its name is that cluster's.",
  PeeringDialer: "Peers with another cluster by that cluster's token. Its name is that cluster's.",
};

export const PEERING_SPEC: Schema = {
  type: 'object',
  required: ['peer'],
  properties: {
    peer: {
      type: 'object',
      properties: { secret: { type: 'object', description: 'Where the token is kept.', properties: SECRET } },
    },
  },
};

/** Beside the conditions, the generation and the time, which every kind has. */
export const PEERING_STATUS: Record<string, Schema> = {
  state: text('PENDING, ESTABLISHING, ACTIVE, FAILING or TERMINATED. The condition Active explains it.'),
  importedServices: integer('How many services the peer exports to this cluster.'),
  exportedServices: integer('How many services this cluster exports to the peer.'),
  latestPeeringVersion: integer('The last consul.hashicorp.com/peering-version that was acted on.'),
  secret: {
    type: 'object',
    description: 'The Secret whose token was last written or used.',
    properties: { ...SECRET, resourceVersion: text("The Secret's version.") },
  },
};

export const PEERING_COLUMNS = [
  { name: 'State', type: 'string', jsonPath: '.status.state' },
  { name: 'Imported', type: 'integer', jsonPath: '.status.importedServices' },
  { name: 'Exported', type: 'integer', jsonPath: '.status.exportedServices' },
];
