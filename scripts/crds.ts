import { stringify } from 'yaml';
import { PEERING_KINDS, type PeeringKind } from '../src/features/peering/resource.ts';
import { REGISTRATION_KIND, REGISTRATIONS } from '../src/features/terminating-gateways/registrations/resource.ts';
import { CONFIG_GROUP, CONFIG_KINDS, type ConfigKind, crdNameOf } from '../src/mesh/config-entries/kinds.ts';
import { integer, type Schema, SPECS, text } from './crd-fields.ts';
import { PEERING_COLUMNS, PEERING_DESCRIPTIONS, PEERING_SPEC, PEERING_STATUS } from './peering-crds.ts';
import { REGISTRATION_SPEC } from './registration-crd.ts';

const PREAMBLE = '# Made from scripts/crd-fields.ts by `npm run generate`. Do not edit.\n';
const SYNCED = '.status.conditions[?(@.type=="Synced")]';

const time = (description: string): Schema => ({ ...text(description), format: 'date-time' });

const STATUS: Schema = {
  type: 'object',
  description: 'Whether Consul has the entry.',
  properties: {
    conditions: {
      type: 'array',
      description:
        'The condition Synced is True once Consul has the spec. Degraded is there while nothing runs behind the entry.',
      items: {
        type: 'object',
        required: ['type', 'status'],
        properties: {
          type: text('Synced, Degraded, Unmatched, or Unconfirmed while Consul has not answered a write.'),
          status: text('True, False or Unknown.'),
          reason: text('What is wrong, in one word.'),
          message: text('What is wrong, and what to do.'),
          lastTransitionTime: time('When the status last changed.'),
        },
      },
    },
    observedGeneration: integer('The generation of the spec that the condition is about.'),
    lastSyncedTime: time('When the entry was last written or adopted.'),
    entry: {
      type: 'object',
      description: 'What this resource last wrote, by which a change in Consul is noticed.',
      properties: {
        name: text("The entry's name in Consul."),
        hash: text('A hash of what was sent.'),
        modifyIndex: integer("The entry's index in Consul afterwards."),
      },
    },
  },
};

const COLUMNS = [
  { name: 'Synced', type: 'string', jsonPath: `${SYNCED}.status` },
  { name: 'Last Synced', type: 'date', jsonPath: '.status.lastSyncedTime' },
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  { name: 'Message', type: 'string', jsonPath: `${SYNCED}.message`, priority: 1 },
];

/** All that differs between our CRDs. */
interface CustomKind {
  kind: string;
  plural: string;
  shortName?: string;
  scope?: 'Cluster';
  description: string;
  spec: Schema | undefined;
  status: Schema;
  columns: object[];
}

function configKind({ kind, plural, consulKind }: ConfigKind): CustomKind {
  const description = `A ${consulKind} config entry in Consul.`;
  return { kind, plural, shortName: consulKind, description, spec: SPECS[kind], status: STATUS, columns: COLUMNS };
}

function peeringKind({ kind, plural }: PeeringKind): CustomKind {
  const { conditions, observedGeneration } = STATUS.properties ?? {};
  const items = {
    ...conditions?.items,
    properties: { ...conditions?.items?.properties, type: text('Synced or Active.') },
  };
  const description = 'Synced is True once the token is written or used, and Active while the clusters are connected.';
  const properties = {
    conditions: { ...conditions, description, items },
    observedGeneration: { ...observedGeneration },
    lastSyncedTime: time('When the token was last written or used.'),
    ...PEERING_STATUS,
  };
  return {
    kind,
    plural,
    shortName: kind.replace(/\B[A-Z]/, '-$&').toLowerCase(),
    description: PEERING_DESCRIPTIONS[kind],
    spec: PEERING_SPEC,
    status: { type: 'object', description: 'The state of the peering.', properties },
    columns: [...PEERING_COLUMNS, ...COLUMNS],
  };
}

function registrationKind(): CustomKind {
  const { conditions, observedGeneration } = STATUS.properties ?? {};
  const type = text('Synced, and beside it Registered or, during a deletion, Deregistered.');
  const items = { ...conditions?.items, properties: { ...conditions?.items?.properties, type } };
  const properties = {
    conditions: { ...conditions, description: 'Synced is True once Consul has the instance.', items },
    observedGeneration: { ...observedGeneration },
    lastSyncedTime: time('When the spec was last written or adopted.'),
  };
  return {
    kind: REGISTRATION_KIND,
    plural: REGISTRATIONS.plural,
    scope: 'Cluster',
    description: "An instance of a service outside the cluster, in Consul's catalog.",
    spec: REGISTRATION_SPEC,
    status: { type: 'object', description: 'Whether Consul has the instance.', properties },
    columns: [{ name: 'Service', type: 'string', jsonPath: '.spec.service.name' }, ...COLUMNS],
  };
}

function crdOf({ kind, plural, shortName, scope, description, spec, status, columns }: CustomKind): object {
  const singular = kind.toLowerCase();
  const openAPIV3Schema = { type: 'object', description, properties: { spec, status } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: crdNameOf({ plural }) },
    spec: {
      group: CONFIG_GROUP,
      scope: scope ?? 'Namespaced',
      names: {
        kind,
        plural,
        singular,
        shortNames: shortName && shortName !== singular ? [shortName] : undefined,
        categories: ['consul'],
      },
      versions: [
        {
          name: 'v1alpha1',
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: columns,
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}

/** The text of each CRD's file, by its path. */
export function crdFiles(): Record<string, string> {
  const options = { version: '1.1', lineWidth: 120, aliasDuplicateObjects: false } as const;
  return Object.fromEntries(
    [...CONFIG_KINDS.map(configKind), ...PEERING_KINDS.map(peeringKind), registrationKind()].map((kind) => [
      `manifests/chart/crds/${kind.plural}.yaml`,
      PREAMBLE + stringify(crdOf(kind), options),
    ]),
  );
}
