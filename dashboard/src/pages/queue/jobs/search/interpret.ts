// Decides what a typed search means. A job's page prints `"id": 4711` without the objects around it, and nobody types
// whether 4711 is a number or text, so a few of the queue's jobs are read to find the field that was meant.

import type { Api } from '../../../../api/client';
import { leaves } from '../../../../lib/json';
import type { Filter } from '../../../../lib/routes';
import { describeField, type FieldMatch, fieldsOf, filterOf, readFields } from './fields';
import { readData } from './matches';

const SAMPLE = 20;
const MAX_STEPS = 3;

/** Finds the fields whose path ends as typed and which have the typed value. `isSure` is false if jobs were left unread. */
async function discover(api: Api, queue: string, { path, json }: FieldMatch) {
  const text = `${JSON.stringify(path.split('.').at(-1))}:${json}`;
  const found: FieldMatch[] = [];
  let cursor: string | undefined;
  for (let steps = 0; steps < MAX_STEPS && found.length === 0; steps++) {
    const { jobs, nextCursor } = await api.search(queue, { text }, { limit: SAMPLE, cursor });
    for (const data of await Promise.all(jobs.map((job) => readData(api, job)))) {
      for (const leaf of leaves(data)) {
        const whole = leaf.path.join('.');
        if (leaf.json === json && `.${whole}`.endsWith(`.${path}`))
          found.push({ part: 'data', path: whole, json });
      }
    }
    if (nextCursor === null) return { found, isSure: true };
    cursor = nextCursor;
  }
  return { found, isSure: false };
}

/** Resolves with the change to `filter` that the search stands for. */
export async function interpret(api: Api, queue: string, filter: Filter, text: string): Promise<Filter> {
  const typed = readFields(text);
  const [field, another] = typed?.fields ?? [];
  if (!typed || !field) return { text };
  const narrow = (fields: FieldMatch[]) => ({
    ...filterOf([...fieldsOf(filter), ...fields]),
    text: undefined,
  });
  if (another || field.part === 'meta') return narrow(typed.fields);

  const spellings = [field.json, ...(typed.asText ? [typed.asText] : [])];
  const results = await Promise.all(spellings.map((json) => discover(api, queue, { ...field, json })));
  const found = [
    ...new Map(results.flatMap(({ found }) => found).map((it) => [describeField(it), it])).values(),
  ];
  // A path that was typed in full means that path, even if deeper objects have the same key.
  const asTyped = found.filter(({ path }) => typed.form !== 'pasted' && path === field.path);
  const meant = asTyped.length > 0 ? asTyped : found;
  if (meant.length === 1) return narrow(meant);
  // A search for the value as text lists the jobs of all these fields, and offers each field to choose from.
  if (meant.length > 1) return { text: field.json.startsWith('"') ? JSON.parse(field.json) : field.json };
  // A job's page prints its metadata among its options, where it looks just like data.
  const inMeta: FieldMatch = { ...field, part: 'meta', json: typed.asText ?? field.json };
  if (inMeta.json.startsWith('"')) {
    const { jobs } = await api.search(queue, filterOf([inMeta]), { limit: 1 });
    if (jobs.length > 0) return narrow([inMeta]);
  }
  // Errors look like fields too, as `status=503` and `Error: timeout` do.
  const isField = typed.form === 'pasted' || (typed.form === '=' && results.some(({ isSure }) => !isSure));
  return isField ? narrow([field]) : { text };
}
