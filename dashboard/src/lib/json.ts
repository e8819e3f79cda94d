// Works on JSON as text. Parsing it would round large numbers, drop repeated keys and reorder numeric keys.

/** The index after the string that opens at `start`. */
function endOfString(json: string, start: number): number {
  let at = start + 1;
  while (at < json.length && json[at] !== '"') at += json[at] === '\\' ? 2 : 1;
  return at + 1;
}

/** Splits a valid JSON array or object at its top-level commas. */
export function elements(json: string): string[] {
  const parts: string[] = [];
  let [depth, start] = [0, 0];
  for (let at = 0; at < json.length; at++) {
    const char = json[at];
    if (char === '"') at = endOfString(json, at) - 1;
    else if (char === '{' || char === '[') {
      if (++depth === 1) start = at + 1;
    } else if (char === '}' || char === ']' ? --depth === 0 : char === ',' && depth === 1) {
      parts.push(json.slice(start, at).trim());
      start = at + 1;
    }
  }
  return parts.filter(Boolean);
}

/** The text of each value in a valid object. */
export function members(json: string): Map<string, string> {
  return new Map(
    elements(json).map((pair) => {
      const end = endOfString(pair, 0);
      return [JSON.parse(pair.slice(0, end)), pair.slice(pair.indexOf(':', end) + 1).trim()];
    }),
  );
}

/** Builds the text of a JSON object from its keys and the JSON text of its values. */
export function objectOf(values: Iterable<readonly [string, string]>): string {
  return `{${Array.from(values, ([key, text]) => `${JSON.stringify(key)}:${text}`).join(',')}}`;
}

/** Deeper levels are indented no further, or the text would grow with the square of the depth. */
const MAX_INDENT = 40;

/** Indents valid JSON, changing nothing but its white space. It stops soon after `limit` characters. */
export function pretty(json: string, limit = Number.POSITIVE_INFINITY): string {
  let [out, depth, justOpened] = ['', 0, false];
  const line = () => `\n${'  '.repeat(Math.min(depth, MAX_INDENT))}`;
  for (let at = 0; at < json.length && out.length <= limit; at++) {
    const char = json.charAt(at);
    if (char <= ' ') continue;
    const closes = char === '}' || char === ']';
    if (closes) depth--;
    if (closes !== justOpened) out += line();
    justOpened = char === '{' || char === '[';
    if (justOpened) depth++;
    if (char === '"') {
      const end = endOfString(json, at);
      out += json.slice(at, end);
      at = end - 1;
    } else if (char === ',') out += `,${line()}`;
    else out += char === ':' ? ': ' : char;
  }
  return out;
}

/** Valid JSON without its white space. */
export function compact(json: string): string {
  let out = '';
  for (let at = 0; at < json.length; at++) {
    const char = json.charAt(at);
    const end = char === '"' ? endOfString(json, at) : at + 1;
    if (char > ' ') out += json.slice(at, end);
    at = end - 1;
  }
  return out;
}

/** Why this is not JSON, or `null` if it is. */
export function jsonProblem(text: string): string | null {
  try {
    JSON.parse(text);
    return null;
  } catch (error) {
    return (error as Error).message;
  }
}

export interface Leaf {
  /** The keys and array indexes that lead to the value. */
  path: string[];
  /** The value's JSON text. */
  json: string;
}

/** Longer paths are cut, or the work would grow with the square of the depth. */
const MAX_PATH = 40;
const TOKEN_START = /["{}[\],]|[^\s:"{}[\],]+/g;

/** Yields each text, number, boolean and null of valid JSON, in one pass. */
export function* leaves(json: string): Generator<Leaf> {
  // A number is the index in an array. `null` stands for an object's key that has not been read yet.
  const path: (string | number | null)[] = [];
  const tokens = new RegExp(TOKEN_START);
  for (let found = tokens.exec(json); found; found = tokens.exec(json)) {
    if (found[0] === '"') tokens.lastIndex = endOfString(json, found.index);
    const [token, last] = [json.slice(found.index, tokens.lastIndex), path.at(-1)];
    if (token === '{' || token === '[') path.push(token === '{' ? null : 0);
    else if (token === '}' || token === ']') path.pop();
    else if (token === ',') path[path.length - 1] = typeof last === 'number' ? last + 1 : null;
    else if (last === null) path[path.length - 1] = JSON.parse(token);
    else yield { path: path.slice(0, MAX_PATH).map(String), json: token };
  }
}
