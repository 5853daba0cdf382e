/** Catalog entries, spelt as Consul's HTTP API spells them. */

export type GatewayKind = 'mesh-gateway' | 'terminating-gateway' | 'ingress-gateway';

export interface CatalogUpstream {
  DestinationType: 'service' | 'prepared_query';
  DestinationName: string;
  DestinationPeer?: string;
  DestinationPort?: string;
  Datacenter?: string;
  LocalBindAddress?: string;
  LocalBindPort: number;
  MeshGateway?: { Mode: string };
}

/** An upstream that the pod lists, or one of ours, which carries a listener or a cluster in its `Config`. */
export interface ProxyUpstream extends Omit<CatalogUpstream, 'LocalBindPort'> {
  LocalBindPort?: number;
  LocalBindSocketPath?: string;
  LocalBindSocketMode?: string;
  Config?: Record<string, unknown>;
}

interface ExposedPath {
  ListenerPort: number;
  LocalPathPort: number;
  Path: string;
  Protocol: 'http' | 'http2';
}

export interface CatalogProxy {
  DestinationServiceName: string;
  DestinationServiceID: string;
  LocalServiceAddress?: string;
  LocalServicePort?: number;
  Mode?: 'transparent';
  TransparentProxy?: { DialedDirectly?: boolean; OutboundListenerPort?: number };
  Upstreams?: ProxyUpstream[];
  Config?: Record<string, unknown>;
  Expose?: { Paths: ExposedPath[] };
}

export interface CatalogService {
  ID: string;
  Service: string;
  Kind?: 'connect-proxy' | GatewayKind;
  Address: string;
  Port: number;
  /** In place of `Port`, which is then 0. */
  Ports?: { Name: string; Port: number; Default: boolean }[];
  Weights?: { Passing: number; Warning: number };
  Tags: string[];
  Meta: Record<string, string>;
  TaggedAddresses?: Record<string, { Address: string; Port: number }>;
  Locality?: { Region: string; Zone?: string };
  Proxy?: CatalogProxy;
}

export interface CatalogCheck {
  CheckID: string;
  Name: string;
  Type: string;
  ServiceID: string;
  ServiceName: string;
  Status: 'passing' | 'warning' | 'critical';
  Output: string;
}
