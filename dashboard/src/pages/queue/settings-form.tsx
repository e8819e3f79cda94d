import { ApiError } from '../../api/client';
import type { Settings } from '../../api/types';
import { formatExactDuration } from '../../lib/format';
import { isDuration } from '../../lib/typed-time';
import type { Question } from '../../shell/session';
import { Dialog } from '../../ui/dialog';
import { refusal } from '../../ui/failure';
import { Choice, Field } from '../../ui/fields';

export interface Setting {
  label: string;
  /** The setting's dotted path in the settings object. */
  path: string;
  kind: keyof typeof KINDS;
  /** Replaces the hint of the setting's kind. */
  hint?: string;
}

type Value = Settings[string];

interface Kind {
  hint: string;
  /** Formats the value as the user would type it. */
  show(value: Value): string;
  /** Parses non-empty input, and returns `undefined` if it cannot be parsed. The server does the remaining checks. */
  read(text: string): Value;
  /** If this is given, the user picks one of these texts, or else "No", which clears the setting. */
  choices?: string[];
}

const readCount = (text: string) => (/^\d+$/.test(text) ? Number(text) : undefined);

/** The server gives a duration of decades as text, such as `1000000000000ms`. */
const showDuration = (ms: Value) => formatExactDuration(Number.parseFloat(String(ms)));

const KINDS = {
  count: {
    hint: 'A whole number, 1 or more.',
    show: String,
    read: readCount,
  },
  // A bare number would be milliseconds, and an age of "7" would remove every finished job.
  age: {
    hint: 'A duration with its unit, such as 12h or 30d.',
    show: showDuration,
    read: (text) => (isDuration(text) ? text : undefined),
  },
  rate: {
    hint: 'One job or more in a span of time, such as 100 per 1m.',
    show: (value) => `${(value as Settings).max} per ${showDuration((value as Settings).duration)}`,
    read(text) {
      const [, max, amount, unit] = /^(\d+)\s*(?:per|\/)\s*([\d.]*)\s*([a-z].*)$/i.exec(text) ?? [];
      return max ? { max: Number(max), duration: `${amount || 1}${unit}` } : undefined;
    },
  },
  order: {
    hint: 'With Strict, a job also keeps its group’s turn through its sleeps, waits and calls.',
    choices: ['Yes', 'Strict'],
    show: (order) => (order === 'strict' ? 'Strict' : order ? 'Yes' : ''),
    read: (text) => (text === 'Strict' ? 'strict' : true),
  },
  // The value is the whole `{ count }`, because a log is turned off by clearing that and not by clearing its count.
  log: {
    hint: 'A whole number, from 1 to 1000000.',
    show: (log) => String((log as Settings).count),
    read(text) {
      const count = readCount(text);
      return count === undefined ? undefined : { count };
    },
  },
} satisfies Record<string, Kind>;

interface Props {
  title: string;
  note: string;
  settings: Setting[];
  /** The values from when the dialog opened. A newer poll's values would make untouched fields look edited. */
  stored: Settings;
  /** Gives a question to ask first, if the change deletes something. */
  question?(change: Settings): Promise<Question | undefined>;
  save(change: Settings): Promise<void>;
  onClose(): void;
}

export function SettingsDialog({ title, note, settings, stored, question, save, onClose }: Props) {
  /** The server names a setting that it refuses by its path, which the form does not show. */
  async function withChange<T>(form: FormData, use?: (change: Settings) => Promise<T>) {
    try {
      return await use?.(changeOf(settings, stored, form));
    } catch (cause) {
      const [, path] = /^Invalid ([\w.]+):/.exec(ApiError.from(cause).message) ?? [];
      const setting = settings.find((setting) => `${path}.`.startsWith(`${setting.path}.`));
      throw setting ? refusal(setting.label, String(form.get(setting.path)).trim(), hintOf(setting)) : cause;
    }
  }

  return (
    <Dialog
      title={title}
      accept="Save"
      question={(form) => withChange(form, question)}
      submit={(form) => withChange(form, save)}
      onClose={onClose}
    >
      <p class="muted">{note}</p>
      {settings.map((setting) => {
        const { label, path, kind } = setting;
        const { choices }: Kind = KINDS[kind];
        const field = { label, name: path, initial: textOf(setting, stored), hint: hintOf(setting) };
        return choices ? (
          <Choice key={path} {...field} none="No" choices={choices} />
        ) : (
          <Field key={path} {...field} />
        );
      })}
    </Dialog>
  );
}

function hintOf({ hint, kind }: Setting): string {
  return hint ?? KINDS[kind].hint;
}

export function textOf({ path, kind }: Setting, stored: Settings): string {
  const value = path.split('.').reduce<Value>((part, key) => (part as Settings | undefined)?.[key], stored);
  return value === undefined || value === null ? '' : KINDS[kind].show(value);
}

/**
 * Returns only the settings that the form changed, so that saving does not undo someone else's change to the others.
 */
function changeOf(settings: Setting[], before: Settings, form: FormData): Settings {
  const change: Settings = {};
  for (const setting of settings) {
    const text = String(form.get(setting.path) ?? '').trim();
    if (text === textOf(setting, before)) continue;
    const kind: Kind = KINDS[setting.kind];
    const value = text === '' ? null : kind.read(text);
    if (value === undefined) throw refusal(setting.label, text, hintOf(setting));
    const keys = setting.path.split('.');
    let part = change;
    for (const [depth, key] of keys.entries()) {
      part[key] = depth === keys.length - 1 ? value : (part[key] ?? {});
      part = part[key] as Settings;
    }
  }
  return change;
}
