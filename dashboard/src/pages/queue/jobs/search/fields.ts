// Fields of a job's data or metadata that must have a whole value, and how they are typed and kept in a filter.

import { compact, jsonProblem, leaves, members, objectOf } from '../../../../lib/json';
import type { Filter } from '../../../../lib/routes';

export interface FieldMatch {
  part: 'data' | 'meta';
  /** A dotted path into the data, or a key of the metadata. */
  path: string;
  /** The value as JSON text, so that 4711 and "4711" differ and large numbers stay exact. */
  json: string;
}

const PARTS = ['data', 'meta'] as const;
const ASSIGNMENT = /^([\p{L}\p{N}_$.-]+)\s*([=:])\s*(.+)$/u;

export const describeField = ({ part, path, json }: FieldMatch): string =>
  `${part === 'meta' ? 'meta.' : ''}${path} = ${json}`;

const isObject = (text: string) => text.startsWith('{') && !jsonProblem(text);

export function fieldsOf(filter: Filter): FieldMatch[] {
  return PARTS.flatMap((part) => {
    const text = filter[part]?.trim() ?? '';
    return isObject(text) ? [...members(text)].map(([path, json]) => ({ part, path, json })) : [];
  });
}

/** The parts of a filter that hold exactly these fields. Of two values for one field, the later value counts. */
export function filterOf(fields: FieldMatch[]): Filter {
  const textOf = (part: FieldMatch['part']) => {
    const values = new Map(
      fields.filter((field) => field.part === part).map(({ path, json }) => [path, json]),
    );
    return values.size > 0 ? objectOf(values) : undefined;
  };
  return { data: textOf('data'), meta: textOf('meta') };
}

export interface TypedFields {
  /** `pasted` is JSON as a job's page prints it. The other forms are `customer=4711` and `customer: 4711`. */
  form: 'pasted' | '=' | ':';
  fields: FieldMatch[];
  /** The value as a JSON string, if it was typed without quotes and could also be a number, a boolean or null. */
  asText?: string;
}

/** Reads a search as fields with values. Returns `undefined` if the search can only be text. */
export function readFields(text: string): TypedFields | undefined {
  const object = [text, `{${text}}`, `{${text.replace(/,$/, '')}}`].find(isObject);
  if (object) {
    const fields = [...leaves(object)].map(
      ({ path, json }): FieldMatch => ({ part: 'data', path: path.join('.'), json }),
    );
    return fields.length > 0 ? { form: 'pasted', fields } : undefined;
  }
  const [, name, sign, value] = ASSIGNMENT.exec(text) ?? [];
  if (!name || !value) return undefined;
  const [form, asText] = [sign === '=' ? '=' : ':', JSON.stringify(value)] as const;
  const json = jsonProblem(value) ? asText : compact(value);
  const isQuoted = json.startsWith('"');
  // The values of metadata are always text.
  if (name.startsWith('meta.'))
    return {
      form,
      fields: [{ part: 'meta', path: name.slice('meta.'.length), json: isQuoted ? json : asText }],
    };
  return { form, fields: [{ part: 'data', path: name, json }], asText: isQuoted ? undefined : asText };
}
