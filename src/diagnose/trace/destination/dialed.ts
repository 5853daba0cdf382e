import { InvalidValue, quote } from '../../../runtime/errors.ts';
import { parseWorkload } from '../../workloads.ts';

/** What the app dials, and for HTTP what it then asks for. */
export interface Dialed {
  /** In lower case, and an IPv6 address without its brackets. */
  host: string;
  /** Undefined if neither the text nor a URL's scheme gives one. */
  port?: number;
  /** The app itself starts TLS. */
  isTls: boolean;
  request: HttpRequest;
}

export interface HttpRequest {
  method: string;
  path: string;
  query: URLSearchParams;
  /** By their names in lower case. */
  headers: Map<string, string>;
}

const DEFAULT_PORTS = new Map([
  ['http:', 80],
  ['https:', 443],
  ['ws:', 80],
  ['wss:', 443],
]);
const TLS_SCHEMES = ['https:', 'wss:'];
/** Labels with none empty, or an IPv6 address. */
const HOST = /^[\w:-]+(\.[\w-]+)*$/;

export function parseMethod(text: string): string {
  if (/^[a-z]+$/i.test(text)) return text.toUpperCase();
  throw new InvalidValue(`${quote(text)} is not an HTTP method; write one such as POST`);
}

export function parseHeader(text: string): [name: string, value: string] {
  const [, name, value = ''] = /^([\w.-]+):\s*(.*)$/.exec(text) ?? [];
  // The value may be a credential, so it is not quoted.
  if (!name) throw new InvalidValue('is not a header; write NAME: VALUE');
  return [name.toLowerCase(), value];
}

export function parseDialed(text: string, method: string, headers: [string, string][]): Dialed {
  // Read as an address, `svc/orders` would be the host svc with a path.
  if (/^[^/]+\/[\w.-]+$/.test(text) && (parseWorkload(text) || /^(svc|services?)\//i.test(text))) {
    throw new InvalidValue(`${quote(text)} names an object; write what the app dials, such as orders:80 or a URL`);
  }
  const spelt = text.includes('://') ? text : `tcp://${text}`;
  const url = URL.canParse(spelt) ? new URL(spelt) : undefined;
  const host = url?.hostname.toLowerCase().replace(/^\[|\]$|\.$/g, '');
  if (!url || !host || !HOST.test(host) || url.port === '0') {
    // A URL may hold a password.
    const shown = text.includes('@') ? 'it' : quote(text);
    throw new InvalidValue(`${shown} is not an address; write what the app dials, such as orders:80 or a URL`);
  }
  return {
    host,
    port: url.port ? Number(url.port) : DEFAULT_PORTS.get(url.protocol),
    isTls: TLS_SCHEMES.includes(url.protocol),
    request: { method, path: url.pathname || '/', query: url.searchParams, headers: new Map(headers) },
  };
}
