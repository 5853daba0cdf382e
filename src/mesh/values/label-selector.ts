import type { V1LabelSelector, V1LabelSelectorRequirement } from '@kubernetes/client-node';

function matchesRequirement(
  labels: Record<string, string>,
  { key, operator, values = [] }: V1LabelSelectorRequirement,
): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  const holds = value !== undefined && (operator.endsWith('In') ? values.includes(value) : true);
  return holds === (operator === 'In' || operator === 'Exists');
}

/** A missing selector selects everything. */
export function matchesSelector(selector: V1LabelSelector | undefined, labels: Record<string, string>): boolean {
  const { matchLabels = {}, matchExpressions = [] } = selector ?? {};
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every((requirement) => matchesRequirement(labels, requirement))
  );
}

function requirementsOf({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector = {}): string[] {
  const equalities = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In', values: [value] }));
  return [...equalities, ...matchExpressions].map(({ key, operator, values = [] }) =>
    JSON.stringify([key, operator, values.toSorted()]),
  );
}

/** Whether `wider` asks for nothing that `narrower` does not, and so selects all that it does. */
export function includesSelector(wider: V1LabelSelector | undefined, narrower: V1LabelSelector | undefined): boolean {
  const required = requirementsOf(narrower);
  return requirementsOf(wider).every((requirement) => required.includes(requirement));
}
