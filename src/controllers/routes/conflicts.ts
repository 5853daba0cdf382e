import type { ServiceFacts } from '../../mesh/routing/cluster-facts.ts';
import type { MeshIndex } from '../../mesh/routing/mesh-index.ts';
import { isHoldCode, type NoticeCode } from '../../mesh/routing/notices.ts';
import type { Route } from '../../mesh/routing/route.ts';

/** By reason, the held pods and the Services whose calls go wrong. Pods that are meant to take no calls are left out. */
export function countConflicts(routes: Iterable<Route>, index: MeshIndex): Map<NoticeCode, number> {
  const affected = new Map<NoticeCode, Set<string | ServiceFacts>>();
  const add = (code: NoticeCode, items: Iterable<string | ServiceFacts>): void => {
    const known = affected.get(code) ?? new Set();
    for (const item of items) known.add(item);
    affected.set(code, known);
  };
  for (const { placements } of routes) {
    for (const [member, { notices }] of placements) {
      for (const { code, services } of notices.filter(({ isWarning }) => isWarning)) {
        add(code, isHoldCode(code) ? index.podsOf(member) : services);
      }
    }
  }
  return new Map([...affected].map(([code, items]) => [code, items.size]));
}
