import type { TlsSettings } from '../../consul/transport.ts';
import type { Loopback } from '../../mesh/pods/contract.ts';
import type { RelayCertificate } from './certificate.ts';

export interface ConsulRelaySettings {
  listen: { host: Loopback; port: number };
  certificate: RelayCertificate;
  /** URLs of the HTTP API. A name may resolve to several servers. */
  addresses: string[];
  grpcPort: number;
  tls: TlsSettings;
  /** Only `addresses` are dialled, and not the other servers that those name. */
  skipServerWatch: boolean;
  /** The Consul node that the pod is registered on. */
  consulNode: string;
}
