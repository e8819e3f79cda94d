import { useState } from 'preact/hooks';
import { FILTER_FIELDS, type Filter } from '../../../lib/routes';
import { isDate, isDuration, readMoment, toLocal } from '../../../lib/typed-time';
import { Dialog } from '../../../ui/dialog';
import { refusal } from '../../../ui/failure';
import { Field, readName } from '../../../ui/fields';
import { Icon } from '../../../ui/icon';
import { describeField, fieldsOf, filterOf } from './search/fields';

const TIME_HINT = 'A time ago, such as 8h, or your local time, such as 07:00 or 2030-01-31 22:00.';

const moment = (text: string) => (isDuration(text) ? `${text} ago` : toLocal(text));

const WORDS: Record<keyof Filter, (value: string) => string> = {
  text: (text) => `Text: ${text}`,
  data: (text) => `Data: ${text}`,
  meta: (text) => `Metadata: ${text}`,
  name: (name) => `Name: ${name}`,
  group: (group) => `Group: ${group}`,
  since: (time) => `Since ${moment(time)}`,
  until: (time) => `Until ${moment(time)}`,
};

/** The parts of a filter that are set, in words, each with the change that removes it. */
export function describe(filter: Filter): { words: string; without: Filter }[] {
  const fields = fieldsOf(filter);
  return FILTER_FIELDS.flatMap((part) => {
    const [value, own] = [filter[part], fields.filter((field) => field.part === part)];
    if (own.length === 0) return value ? [{ words: WORDS[part](value), without: { [part]: undefined } }] : [];
    return own.map((field) => ({
      words: describeField(field),
      without: filterOf(fields.filter((other) => other !== field)),
    }));
  });
}

function readTime(form: FormData, name: string, label: string): string {
  const text = String(form.get(name)).trim();
  const time = text && readMoment(text);
  if (time !== undefined) return time;
  throw refusal(label, text, /^\d{4}-\d\d-\d\d$/.test(text) ? 'There is no such day.' : TIME_HINT);
}

/** The filters other than the text: a button that edits them, and a tag for each that removes it. */
export function Filters(props: {
  filter: Filter;
  link(change: Filter): string;
  onChange(change: Filter): void;
}) {
  const { filter, link, onChange } = props;
  const [open, setOpen] = useState(false);

  async function apply(form: FormData) {
    const [since, until] = [readTime(form, 'since', 'Since'), readTime(form, 'until', 'Until')];
    if (isDate(since) && isDate(until) && since >= until) {
      throw refusal('Until', toLocal(until), `It must be later than Since, which is ${toLocal(since)}.`);
    }
    const name = readName(form, 'name', 'Name', filter.name);
    onChange({ name, group: readName(form, 'group', 'Group', filter.group), since, until });
  }

  return (
    <>
      <button type="button" class="button" data-once onClick={() => setOpen(true)}>
        <Icon name="filter" />
        Filter
      </button>
      {describe({ ...filter, text: undefined }).map(({ without, words }) => (
        <a key={words} class="tag" href={link(without)} title="Remove this filter">
          <span class="clipped">{words}</span> <Icon name="close" />
        </a>
      ))}
      {open && (
        <Dialog title="Filter the jobs" accept="Apply" submit={apply} onClose={() => setOpen(false)}>
          <Field label="Name" name="name" initial={filter.name} hint="The whole name." />
          <Field label="Group" name="group" initial={filter.group} />
          <Field label="Since" name="since" initial={toLocal(filter.since)} hint={TIME_HINT} />
          <Field
            label="Until"
            name="until"
            initial={toLocal(filter.until)}
            hint="A finished job goes by when it ended, any other by when it was added."
          />
        </Dialog>
      )}
    </>
  );
}
