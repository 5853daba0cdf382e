export interface DnsServer {
  host: string;
  port: number;
}

/** Where one forwarder listens, and where its queries go. */
export interface DnsRoutes {
  listen: DnsServer;
  nameserver: DnsServer;
  /** The dataplane's DNS port. */
  consul: DnsServer;
  isForConsul: (query: Buffer) => boolean;
}

/** The dataplane does not reply while Consul is down. glibc and Go ask twice, and so give up within 2 s. */
export const CONSUL_TIMEOUT_MS = 900;
/** Each of these is also a call through the Consul relay, which takes memory. */
export const MAX_WAITING_FOR_CONSUL = 256;
