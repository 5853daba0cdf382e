/**
 * The values of `--shared-names`, which say who may take a name's calls although its home Service does not select them:
 * pods that give the name in an annotation, nobody, or every pod.
 */
export const SHARED_NAMES = ['named', 'never', 'always'] as const;
export type SharedNames = (typeof SHARED_NAMES)[number];
