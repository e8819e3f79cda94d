// Implements `job.scope`, `job.map` and `job.race`. Each runs functions in scopes. The end of a scope is recorded and
// delivered in order, like the outcome of a step.
import { checkFunction, checkObject, checkText, wrongType } from '../../bridge/argument-checks.js';
import type { KeyOptions, MapOptions } from '../../model/step-types.js';
import { NativePromise } from '../native-promise.js';
import type { StepScope } from './step.js';
import type { StepRunner } from './step-runner.js';
import { keyOf, type StepFunction, type StepSpec } from './step-spec.js';

/** Gives what a scope's function returned, or throws what it threw. */
type Ending = () => unknown;

export type ItemWork = (item: never, index: number, signal: AbortSignal) => unknown;

/** Calls `work` inside the scope, and tells Rust when it has ended. */
function runIn(
  steps: StepRunner,
  scope: StepScope,
  work: StepFunction,
  onEnd: (ending: Ending) => void,
): void {
  const ended = (hasThrown: boolean) => (value: unknown) => {
    onEnd(() => {
      if (hasThrown) throw value;
      return value;
    });
    steps.leave(scope, hasThrown);
  };
  (async () => await steps.within(scope, () => work(scope.controller.signal)))().then(
    ended(false),
    ended(true),
  );
}

function inScope(
  steps: StepRunner,
  spec: Pick<StepSpec, 'method' | 'name' | 'key'>,
  work: StepFunction,
): Promise<unknown> {
  let ending: Ending;
  const { scope, promise } = steps.enter({ ...spec, kind: 'scope', finish: () => ending() });
  if (scope) runIn(steps, scope, work, (given) => (ending = given));
  return promise;
}

export function scope(
  steps: StepRunner,
  name: string,
  work: StepFunction,
  options?: KeyOptions,
): Promise<unknown> {
  checkFunction('scope function', work);
  return inScope(steps, { method: 'scope', name, key: keyOf('scope', options) }, work);
}

export function map(
  steps: StepRunner,
  name: string,
  given: Iterable<unknown>,
  work: ItemWork,
  options: MapOptions = {},
): Promise<unknown> {
  const key = keyOf('map', options, 'concurrency');
  const { concurrency = Number.POSITIVE_INFINITY } = options;
  if (typeof given !== 'object' || typeof given?.[Symbol.iterator] !== 'function')
    throw wrongType('items', 'an array or another iterable', given);
  checkFunction('map function', work);
  if (typeof concurrency !== 'number') throw wrongType('concurrency', 'a number', concurrency);
  if (!(concurrency >= 1 && Math.floor(concurrency) === concurrency))
    throw new RangeError(`Invalid concurrency: expected a whole number of at least 1, got ${concurrency}`);
  const items = Array.from(given) as never[];
  return inScope(steps, { method: 'map', name, key }, () => mapItems(steps, items, work, concurrency));
}

async function mapItems(
  steps: StepRunner,
  items: never[],
  work: ItemWork,
  concurrency: number,
): Promise<unknown[]> {
  const results: unknown[] = Array(items.length);
  let failure: [error: unknown] | undefined;
  let next = 0;
  async function takeItems(): Promise<void> {
    while (next < items.length && failure === undefined) {
      const index = next++;
      try {
        const spec = { method: 'map', name: String(index) };
        results[index] = await inScope(steps, spec, (signal) => work(items[index], index, signal));
      } catch (error) {
        failure ??= [error];
      }
    }
  }
  await NativePromise.all(Array.from({ length: Math.min(concurrency, items.length) }, takeItems));
  if (failure) throw failure[0];
  return results;
}

export function race(
  steps: StepRunner,
  name: string,
  given: Record<string, StepFunction>,
  options?: KeyOptions,
): Promise<unknown> {
  const branches = Object.entries(checkObject('branches', given));
  if (branches.length === 0) throw new TypeError('Invalid branches: a race needs at least one');
  for (const [branch, work] of branches) {
    checkText('branch name', branch);
    checkFunction(`branch ${JSON.stringify(branch)}`, work);
  }
  const endings = new Map<unknown, Ending>();
  const { scope, promise } = steps.enter({
    method: 'race',
    kind: 'race',
    name,
    key: keyOf('race', options),
    options: JSON.stringify(Object.keys(given)),
    finish: (winner) => ({ winner, value: endings.get(winner)?.() }),
  });
  if (scope === undefined) return promise;
  for (const [branch, work] of branches) {
    const own = steps.within(scope, () => steps.enterBranch(branch));
    if (own) runIn(steps, own, work, (ending) => endings.set(branch, ending));
  }
  return promise;
}
