import type { V1EnvVar } from '@kubernetes/client-node';

/** The kubelet expands `$(NAME)` in arguments and variables; doubled, a `$` stays text. */
export function literal(text: string): string {
  return text.includes('$') ? text.split('$').join('$$') : text;
}

/** JSON can spell `$` another way, which keeps the value readable as JSON in the pod's spec too. */
export function jsonVariable(name: string, value: object): V1EnvVar {
  return { name, value: JSON.stringify(value).replaceAll('$', '\\u0024') };
}

export function fieldVariable(name: string, fieldPath: string): V1EnvVar {
  return { name, valueFrom: { fieldRef: { fieldPath } } };
}
