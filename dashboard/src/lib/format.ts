const LOCALE = 'en';
const whole = new Intl.NumberFormat(LOCALE);
const compact = new Intl.NumberFormat(LOCALE, { notation: 'compact', maximumFractionDigits: 1 });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'long' });

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
] as const;

export const formatCount = (count: number): string => whole.format(count);
export const formatCompact = (value: number): string => compact.format(value);
export const formatDateTime = (iso: string): string => full.format(new Date(iso));

export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** Picks the words that agree with a count, and puts the count before them: `1 step runs`, `2 steps run`. */
export function counted(count: number, one: string, many: string): string {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

/** The two largest units: `3h 20m`, `45s`, `1.5s`, `120ms`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 10_000) return `${Math.round(ms / 100) / 10}s`;
  const largest = UNITS.findIndex(([, size]) => ms >= size);
  let left = ms;
  return UNITS.slice(largest, largest + 2)
    .flatMap(([unit, size]) => {
      const amount = Math.floor(left / size);
      left %= size;
      return amount > 0 ? `${amount}${unit}` : [];
    })
    .join(' ');
}

export function formatSpan(from: string, to: string | null): string {
  return formatDuration((to ? Date.parse(to) : Date.now()) - Date.parse(from));
}

export function formatRelative(iso: string): string {
  const ahead = Date.parse(iso) - Date.now();
  const seconds = Math.round(Math.abs(ahead) / 1000);
  if (seconds === 0) return 'now';
  const distance = formatDuration(seconds * 1000);
  return ahead > 0 ? `in ${distance}` : `${distance} ago`;
}

/** Local time as `14:05:09`, or `14:05:09.123`. */
export function formatClock(time: string | number, { millis = false } = {}): string {
  const date = new Date(time);
  const clock = date.toTimeString().slice(0, 8);
  return millis ? `${clock}.${String(date.getMilliseconds()).padStart(3, '0')}` : clock;
}

/** Shortens an id to its end. Generated ids begin with a timestamp, so only their ends differ visibly. */
export function shortId(id: string): string {
  return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(id) ? `…${id.slice(-12)}` : id;
}

/** Removes the ellipsis from a shortened id that was pasted into a search. Other text is unchanged. */
export function withoutEllipsis(text: string): string {
  return text.replace(/^(…|\.{3})(?=[\da-f]+$)/i, '');
}

/** The server takes a month for 30.44 days, and a year for 365.25. */
const CALENDAR_UNITS = [
  [' year', 31_557_600_000],
  [' month', 2_630_016_000],
] as const;
const MAX_READABLE_AMOUNT = 9999;

/** Formats a duration exactly and briefly, in a form that the server can parse: `90m`, `1 month`, `1d 6h 5s`. */
export function formatExactDuration(ms: number): string {
  const plain = [...UNITS, ['ms', 1] as const];
  const spell = (units: (readonly [string, number])[]) => {
    let left = ms;
    const parts = units.flatMap(([unit, size]) => {
      const amount = Math.floor(left / size);
      left %= size;
      return amount > 0 ? `${amount}${unit}${unit.startsWith(' ') && amount > 1 ? 's' : ''}` : [];
    });
    return parts.join(' ') || '0s';
  };
  const single = plain.find(([, size]) => ms % size === 0 && ms / size <= MAX_READABLE_AMOUNT);
  const spellings = [spell(single ? [single] : plain), spell([...CALENDAR_UNITS, ...plain])];
  return spellings.reduce((best, other) => (other.length < best.length ? other : best));
}

/** Quotes the first few names, and counts the rest: `“a”, “b” and 3 more`. */
export function listNames(names: string[], most = 3): string {
  const distinct = [...new Set(names)];
  const shown = distinct.slice(0, most).map((name) => `“${name}”`);
  const rest = distinct.length > most ? [`${formatCount(distinct.length - most)} more`] : [];
  return new Intl.ListFormat('en-GB').format([...shown, ...rest]);
}

/** Formats as `Fri, Jan 1, 2027, 09:00 GMT+9`, in the given time zone or else in the user's. */
export function formatInZone(iso: string, timeZone?: string): string {
  const date = new Date(iso);
  return date.toLocaleString(LOCALE, {
    timeZone,
    weekday: 'short',
    year: 'numeric',
    month: 'short',
    day: 'numeric',
    hour: '2-digit',
    minute: '2-digit',
    second: date.getUTCSeconds() === 0 ? undefined : '2-digit',
    hourCycle: 'h23',
    timeZoneName: 'short',
  });
}

export function formatDay(time: number): string {
  return new Date(time).toLocaleDateString(LOCALE, { month: 'short', day: 'numeric' });
}
