// The server lists steps flat, each with the scopes around it. This file nests them.

import type { Step } from '../../../api/types';

export interface Scope {
  id: string;
  name: string;
  label: string;
  /** The record of a race, which exists once the race is decided. */
  race?: Step;
  /** Whether this is a branch of a decided race, and how that branch fared. */
  fared?: 'won' | 'lost';
  items: (Scope | Step)[];
  /** The steps at any depth inside the scope. */
  steps: Step[];
}

export const isScope = (item: Scope | Step): item is Scope => 'items' in item;

export const labelOf = ({ name, key }: { name: string; key?: unknown }): string =>
  key === null || key === undefined ? name : `${name} [${key}]`;

/** A scope stands where its first step began. The steps of scopes that ran side by side are gathered under each. */
export function nest(steps: Step[]): (Scope | Step)[] {
  const root: Scope = { id: '', name: '', label: '', items: [], steps: [] };
  const scopes = new Map<string, Scope>();
  for (const step of steps) {
    let outer = root;
    for (const { name, key, nth } of step.scopes) {
      const id = `${outer.id}${JSON.stringify([name, key, nth])}`;
      // An item of a map is named by its index, which alone would read as a count.
      const label = labelOf({ name: name.replace(/^\d+$/, '#$&'), key });
      const scope = scopes.get(id) ?? { id, name, label, items: [], steps: [] };
      if (!scopes.has(id)) outer.items.push(scope);
      scopes.set(id, scope);
      if (step.kind !== 'race') scope.steps.push(step);
      outer = scope;
    }
    outer.items.push(step);
  }
  for (const scope of [root, ...scopes.values()]) joinRaces(scope);
  return root.items;
}

/** A race is both a scope, which holds its branches, and a step, which records its winner. The two become one row. */
function joinRaces(outer: Scope): void {
  const scopes = outer.items.filter(isScope);
  outer.items = outer.items.filter((item) => {
    if (isScope(item) || item.kind !== 'race') return true;
    const own = scopes.find(
      ({ label, race, items }) => !race && label === labelOf(item) && items.every(isScope),
    );
    if (!own) return true;
    own.race = item;
    const winner: unknown = JSON.parse(item.rawResult);
    for (const branch of winner === null ? [] : own.items.filter(isScope)) {
      branch.fared = branch.name === winner ? 'won' : 'lost';
    }
    return false;
  });
}
