import { setTimeout as pause } from 'node:timers/promises';

const PATIENCE_MS = 30_000;

export function deferred() {
  const handle = {};
  handle.promise = new Promise((resolve, reject) => Object.assign(handle, { resolve, reject }));
  return handle;
}

/** Resolves with the first argument of each of the next `count` events. */
export function collect(emitter, name, count) {
  const values = [];
  return new Promise((resolve) => {
    emitter.on(name, function listener(value) {
      if (values.push(value) < count) return;
      emitter.off(name, listener);
      resolve(values);
    });
  });
}

/** Resolves with the first argument of the next event. */
export async function once(emitter, name) {
  const [value] = await collect(emitter, name, 1);
  return value;
}

/** Resolves with the signal's reason, also if it has aborted already. */
export function aborted(signal) {
  if (signal.aborted) return Promise.resolve(signal.reason);
  return new Promise((resolve) => signal.addEventListener('abort', () => resolve(signal.reason)));
}

/** A promise that never settles. */
export const never = () => new Promise(() => {});

/** An unbounded mailbox: `take()` resolves with the values given to `put()`, in order. */
export function channel() {
  const slots = [];
  const slot = (index) => (slots[index] ??= deferred());
  let written = 0;
  let read = 0;
  return {
    put: (value) => slot(written++).resolve(value),
    take: () => slot(read++).promise,
  };
}

/** Polls for a change that no event announces, and resolves with the first truthy answer. */
export async function until(probe, patience = PATIENCE_MS) {
  const deadline = performance.now() + patience;
  while (performance.now() < deadline) {
    const answer = await probe();
    if (answer) return answer;
    await pause(10);
  }
  throw new Error(`Still false after ${patience} ms: ${probe}`);
}

/** Holds the thread as a busy handler would, without using a core. */
export function blockEventLoop(milliseconds) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}

/** Holds the thread until `probe` sees what another thread or process has done. */
export function blockUntil(probe) {
  const deadline = performance.now() + PATIENCE_MS;
  while (!probe()) {
    if (performance.now() > deadline) throw new Error(`Still false after ${PATIENCE_MS} ms: ${probe}`);
    blockEventLoop(10);
  }
}
