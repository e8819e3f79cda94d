// Reads the durations and moments that people type into forms.

const UNIT =
  'ms|msec|millis(?:econds?)?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?|months?|y|years?';
const DURATION = new RegExp(String.raw`^(?:\d+(?:\.\d+)?\s*(?:${UNIT})\s*)+$`, 'i');
const DATE = /^\d{4}-\d\d-\d\d/;
const LOCAL_TIME = /^(\d{4}-\d\d-\d\d)?[ T]?(?:(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)?)?(Z|[+-]\d\d:\d\d)?$/;

/**
 * Whether the text is a duration with a unit. The server would take a bare number for milliseconds, which nobody means in
 * a form, and it refuses a lone `M`, which could mean minutes or months.
 */
export const isDuration = (text: string): boolean => DURATION.test(text) && !/[\d\s]M(?![a-zA-Z])/.test(text);

const DAY_MS = 86_400_000;
/** Each unit's length, by the start of the unit's name. The first match counts. */
const UNIT_MS = Object.entries({
  ms: 1,
  mil: 1,
  mo: 30.44 * DAY_MS,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: DAY_MS,
  w: 7 * DAY_MS,
  y: 365.25 * DAY_MS,
});

/** The time that a moment means at `now`, in milliseconds. */
export function timeOf(moment: string, now: number): number {
  if (!isDuration(moment)) return isDate(moment) ? Date.parse(moment) : Number(moment);
  const lengthOf = (unit: string) => UNIT_MS.find(([start]) => unit.startsWith(start))?.[1] ?? Number.NaN;
  const parts = [...moment.toLowerCase().matchAll(/([\d.]+)\s*([a-z]+)/g)];
  return Math.max(
    0,
    parts.reduce((time, [, count, unit = '']) => time - Number(count) * lengthOf(unit), now),
  );
}

export const isZero = (duration: string): boolean => !/[1-9]/.test(duration);

/**
 * Converts a typed moment to what the server takes: a duration for that long ago, or else a time in UTC, so that a shared
 * link means the same to everyone. A time with no date is the latest such time. Returns `undefined` for anything else.
 */
export function readMoment(text: string, now = new Date()): string | undefined {
  const span = text.replace(/\s+ago$/i, '');
  if (isDuration(span)) return span;
  const [, day, hour, minute = '00', second = '', zone = ''] = LOCAL_TIME.exec(text) ?? [];
  if (!day && !hour) return undefined;
  // `Date` would roll 31 February over into March.
  if (day && !new Date(day).toJSON()?.startsWith(day)) return undefined;
  const time = `${(hour ?? '0').padStart(2, '0')}:${minute}${second}${zone}`;
  const date = new Date(`${day ?? toLocal(now.toISOString()).slice(0, 10)}T${time}`);
  if (!day && date > now) date.setDate(date.getDate() - 1);
  return date.getTime() >= 0 ? date.toISOString() : undefined;
}

export const isDate = (moment: string): boolean => DATE.test(moment);

/** Shows a time in UTC as the user would type it. Other text is unchanged. */
export function toLocal(moment = ''): string {
  const date = new Date(moment);
  if (!isDate(moment) || Number.isNaN(date.getTime())) return moment;
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted
    .toISOString()
    .replace('T', ' ')
    .replace(/((:00)?\.000)?Z$/, '');
}
