/** A proxy's settings as Consul merges them: its registration first, then service-defaults, then proxy-defaults. */
import type { AccessLogSettings } from './access-logs.ts';

interface Exposing {
  Expose?: { Paths?: { LocalPathPort?: number }[] | null };
}

/** What is read here of the entries, as Consul stores them. */
export interface CentralSettings {
  proxyDefaults?: Exposing & { Config?: Record<string, unknown> | null; AccessLogs?: AccessLogSettings };
  serviceDefaults?: Exposing & { MaxInboundConnections?: number; BalanceInboundConnections?: string };
}

export interface ProxySettings {
  bindAddress?: string;
  bindPort?: number;
  maxConnections?: number;
  balancesExactly: boolean;
  accessLogs?: AccessLogSettings;
  /** The app's ports that exposed paths lead to. */
  exposedPorts: number[];
}

/** Consul's proxy configuration is untyped, and reads "100" as it does 100. It takes 0 as unset. */
export function positiveNumber(value: unknown): number | undefined {
  const number = Number(value);
  return Number.isSafeInteger(number) && number > 0 ? number : undefined;
}

export function proxySettings(
  own: Record<string, unknown> | undefined,
  { proxyDefaults, serviceDefaults }: CentralSettings,
): ProxySettings {
  const setting = (key: string, ofService?: unknown): unknown =>
    own?.[key] || ofService || proxyDefaults?.Config?.[key];
  const bindAddress = setting('bind_address');
  const exposed = [serviceDefaults, proxyDefaults].map((entry) => entry?.Expose?.Paths).find((paths) => paths?.length);
  return {
    bindAddress: typeof bindAddress === 'string' && bindAddress !== '' ? bindAddress : undefined,
    bindPort: positiveNumber(setting('bind_port')),
    maxConnections: positiveNumber(setting('max_inbound_connections', serviceDefaults?.MaxInboundConnections)),
    balancesExactly:
      setting('balance_inbound_connections', serviceDefaults?.BalanceInboundConnections) === 'exact_balance',
    accessLogs: proxyDefaults?.AccessLogs,
    exposedPorts: [...new Set(exposed?.flatMap(({ LocalPathPort }) => LocalPathPort || []))],
  };
}
