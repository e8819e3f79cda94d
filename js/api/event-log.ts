// Follows a queue's event log, a page at a time.

import { setTimeout as delay } from 'node:timers/promises';
import { checkObject, checkSignal, checkText } from '../bridge/argument-checks.js';
import type { Connection } from '../bridge/connection.js';
import { request } from '../bridge/operations.js';
import { pump } from '../bridge/pump.js';
import { ConveyorError, ignoring } from '../model/errors.js';
import type { LoggedEvent, ReadEventsOptions } from '../model/lifecycle-events.js';
import type * as Api from '../model/operations.js';

const RETRY_AFTER_MS = 500;

/** @internal */
export function readEvents(
  connection: Connection,
  queue: string,
  options: ReadEventsOptions,
): AsyncGenerator<LoggedEvent, void, undefined> {
  const { after, signal = new AbortController().signal } = checkObject('readEvents options', options, [
    'after',
    'signal',
  ]);
  checkSignal(signal);
  if (after !== undefined) return follow(connection, queue, checkText('cursor', after), signal);
  // A generator runs only once it is iterated, but "now" is the time of this call.
  const now = request(connection, 'ReadEvents', { queue }).then(
    (page) => page.cursor,
    ignoring('unavailable'),
  );
  now.catch(() => {});
  return follow(connection, queue, now, signal);
}

async function* follow(
  connection: Connection,
  queue: string,
  start: string | Promise<string | undefined>,
  signal: AbortSignal,
): AsyncGenerator<LoggedEvent, void, undefined> {
  let after = await start;
  while (!signal.aborted) {
    const handle = pump.newHandle();
    const args = { queue, after, wait: after === undefined ? 0 : '1h', abandonWith: handle };
    let page: Api.LoggedEvents;
    try {
      page = await connection.callUntil(signal, handle, 'ReadEvents', args);
    } catch (error) {
      const code = error instanceof ConveyorError ? error.code : undefined;
      if (code === 'closed') return;
      if (code !== 'unavailable') throw error;
      await delay(RETRY_AFTER_MS, undefined, { signal }).catch(() => {});
      continue;
    }
    for (const event of page.events) {
      if (signal.aborted) return;
      yield event as LoggedEvent;
    }
    after = page.cursor;
  }
}
