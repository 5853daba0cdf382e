import type { GatewayTracer } from './gateway-tracer.ts';

/** One for each kind of gateway. They are asked in this order. */
export const GATEWAY_TRACERS: GatewayTracer[] = [];
