import type { GatewayTracer } from './gateway-tracer.ts';
import { peerTracer } from './peers.ts';
import { terminatingTracer } from './terminating/tracer.ts';

/** One for each kind of gateway. They are asked in this order. */
export const GATEWAY_TRACERS: GatewayTracer[] = [peerTracer, terminatingTracer];
