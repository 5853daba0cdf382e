import { stringify } from 'yaml';
import { CONFIG_GROUP, CONFIG_KINDS, type ConfigKind, crdNameOf } from '../src/mesh/config-entries/kinds.ts';
import { integer, type Schema, SPECS, text } from './crd-fields.ts';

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
          type: text('Synced, Degraded, or Unconfirmed while Consul has not answered a write.'),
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

function crdOf(configKind: ConfigKind): object {
  const { kind, plural, consulKind } = configKind;
  const singular = kind.toLowerCase();
  const openAPIV3Schema = {
    type: 'object',
    description: `A ${consulKind} config entry in Consul.`,
    properties: { spec: SPECS[kind], status: STATUS },
  };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: crdNameOf(configKind) },
    spec: {
      group: CONFIG_GROUP,
      scope: 'Namespaced',
      names: {
        kind,
        plural,
        singular,
        shortNames: consulKind === singular ? undefined : [consulKind],
        categories: ['consul'],
      },
      versions: [
        {
          name: 'v1alpha1',
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: COLUMNS,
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
    CONFIG_KINDS.map((kind) => [
      `manifests/chart/crds/${kind.plural}.yaml`,
      PREAMBLE + stringify(crdOf(kind), options),
    ]),
  );
}
