import type { Job } from '../../../../api/types';
import type { Filter } from '../../../../lib/routes';
import { readable } from '../../../../lib/terminal';
import type { Column } from '../../../../ui/table';
import { describeField, fieldsOf, filterOf } from './fields';
import type { Match } from './matches';

const MAX_OFFERED = 4;

/** The column that says why each job is listed. There is none unless the filter looks into the jobs. */
export function matchedColumn(filter: Filter, matchesOf: (job: Job) => Match[] | undefined): Column<Job>[] {
  const fields = fieldsOf(filter);
  if (!filter.text && fields.length === 0) return [];
  const cell = (job: Job) => (
    <>
      {fields.map(({ part, path, json }) => (
        <Place
          key={`${part} ${path}`}
          place={part === 'meta' ? `meta.${path}` : path}
          excerpt={['', json, '']}
        />
      ))}
      {matchesOf(job)?.map((match) => (
        <Place key={`${match.kind} ${match.place}`} {...match} />
      ))}
    </>
  );
  return [{ title: 'Matched', class: 'detail matched wraps', cell }];
}

function Place({ place, excerpt: [before, found, after] }: Pick<Match, 'place' | 'excerpt'>) {
  return (
    <div class="mono">
      <span class="muted">{place}:</span> {readable(before)}
      <mark>{readable(found)}</mark>
      {readable(after)}
    </div>
  );
}

/** Offers to narrow a search for text to one of the fields that have the text as their whole value. */
export function FieldOffers(props: { filter: Filter; matches: Match[]; link(change: Filter): string }) {
  const { filter, matches, link } = props;
  const fields = new Map(
    matches.flatMap(({ field }) => (field ? [[describeField(field), field] as const] : [])),
  );
  if (fields.size === 0) return null;
  return (
    <div class="offers">
      <span class="muted">This finds “{filter.text}” anywhere. To match a whole value, pick its field:</span>
      {[...fields].slice(0, MAX_OFFERED).map(([words, field]) => (
        <a
          key={words}
          class="button small mono"
          href={link({ ...filterOf([...fieldsOf(filter), field]), text: undefined })}
        >
          <span class="clipped">{words}</span>
        </a>
      ))}
    </div>
  );
}
