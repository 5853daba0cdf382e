import type { HttpMatch } from './trace/mesh/http-match.ts';

/** One source of one destination, as Consul's endpoints for intentions give it. */
export interface Intention {
  SourceName: string;
  SourcePeer?: string;
  SourceSamenessGroup?: string;
  DestinationName: string;
  Description?: string;
  /** An intention with permissions has none. */
  Action?: string;
  Permissions?: { Action: string; HTTP?: HttpMatch | null; JWT?: object | null }[] | null;
  JWT?: object | null;
}
