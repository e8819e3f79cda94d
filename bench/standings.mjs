import { isPeer } from './systems.mjs';
import { targets } from './targets.mjs';

const timesBetter = (unit, own, other) => (unit === 'ms' ? other / own : own / other);

/**
 * Conveyor against the best peer on the same kind of store, for each workload that has both and a target.
 * `ratio` is how many times better Conveyor is, so a loss is below 1.
 */
export function standings(workloads) {
  return Object.keys(targets).flatMap((store) =>
    Object.entries(workloads).flatMap(([workload, { unit, results }]) => {
      const own = results[`${store}/conveyor`];
      const ratioTo = (value) => timesBetter(unit, own, value);
      const [best] = Object.entries(results)
        .filter(([system, value]) => system.startsWith(`${store}/`) && isPeer(system) && value)
        .map(([system, value]) => ({ peer: system.split('/')[1], theirs: value, ratio: ratioTo(value) }))
        .sort((a, b) => a.ratio - b.ratio);
      const target = targets[store][workload];
      return own && best && target ? [{ store, workload, unit, own, ...best, target }] : [];
    }),
  );
}

export const missesTarget = ({ ratio, target }) => ratio < target;

/** Whether a scenario's figure is outside its target, if it has one. */
export const isOutside = (value, { least, most } = {}) => value < least || value > most;
