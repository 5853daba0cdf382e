/** Who may take a name's calls although its home would not send to them: pods that give the name, nobody or all. */
export const SHARED_NAMES = ['named', 'never', 'always'] as const;
export type SharedNames = (typeof SHARED_NAMES)[number];
