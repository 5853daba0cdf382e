import { catalogSync } from './catalog-sync/feature.ts';
import { configEntries } from './config-entries/feature.ts';
import { gateways } from './gateways/feature.ts';
import { ingressGateways } from './ingress-gateways/feature.ts';
import { peering } from './peering/feature.ts';
import { pods } from './pods/feature.ts';
import { publishedSettings } from './published-settings/feature.ts';
import { serverHealth } from './server-health/feature.ts';
import { terminatingGateways } from './terminating-gateways/feature.ts';

/** Each feature is wired by its line here. Its flags and its checks are listed in this order. */
// biome-ignore format: one line for each feature
export const FEATURES = [
  pods,
  serverHealth,
  configEntries,
  catalogSync,
  gateways,
  ingressGateways,
  peering,
  terminatingGateways,
  publishedSettings,
] as const;
