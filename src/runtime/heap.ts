import { setFlagsFromString } from 'node:v8';

/**
 * Where memory looks plentiful, V8 lets garbage pile up to three times the live heap. A server's heap is small and
 * quick to collect, and the pod's request has to cover its peak.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--heap-growing-percent=50');
}
