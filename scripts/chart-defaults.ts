import { readFileSync } from 'node:fs';
import { parse } from 'yaml';

export const CHART_DEFAULTS = 'manifests/chart/consul-defaults.json';

const SECTIONS = [
  'global',
  'server',
  'client',
  'ui',
  'dns',
  'externalServers',
  'meshGateway',
  'ingressGateways',
  'terminatingGateways',
  'connectInject',
  'syncCatalog',
  'nameOverride',
];

/** The text of `CHART_DEFAULTS`. Templates need these defaults apart from a user's values, and cannot read values.yaml. */
export function renderChartDefaults(): string {
  const values: Record<string, unknown> = parse(
    readFileSync(new URL('../manifests/chart/values.yaml', import.meta.url), 'utf8'),
  );
  return `${JSON.stringify(Object.fromEntries(SECTIONS.map((name) => [name, values[name]])), null, 2)}\n`;
}
