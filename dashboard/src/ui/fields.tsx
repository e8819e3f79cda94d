import { useId, useState } from 'preact/hooks';
import { ApiError } from '../api/client';
import { compact, jsonProblem } from '../lib/json';

interface Props {
  label: string;
  name: string;
  initial?: string;
  hint?: string;
  placeholder?: string;
  required?: boolean;
  /** Makes the field a text area with this many lines, for JSON. */
  rows?: number;
}

/** A labelled field. It keeps what the user has typed when polls re-render the page. */
export function Field({ label, initial, hint, rows, ...rest }: Props) {
  const id = useId();
  const common = {
    ...rest,
    id,
    defaultValue: initial,
    spellcheck: false,
    autocomplete: 'off',
    'aria-describedby': hint && `${id}-hint`,
  };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {rows ? <textarea rows={rows} {...common} /> : <input {...common} />}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

interface ChoiceProps extends Pick<Props, 'label' | 'name' | 'initial' | 'hint'> {
  /** The label of the first option, whose value is empty. */
  none: string;
  choices: string[];
}

/** A labelled list to pick from. Like a field, it keeps the user's pick when polls re-render the page. */
export function Choice({ label, name, initial = '', hint, none, choices }: ChoiceProps) {
  const id = useId();
  const [value, setValue] = useState(initial);
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select
        id={id}
        name={name}
        value={value}
        aria-describedby={hint && `${id}-hint`}
        onChange={(event) => setValue(event.currentTarget.value)}
      >
        <option value="">{none}</option>
        {choices.map((choice) => (
          <option key={choice}>{choice}</option>
        ))}
      </select>
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

/**
 * Returns a field's JSON text without white space, or `ifEmpty`. For invalid JSON it throws an error that a dialog can
 * show.
 */
export function readJson(form: FormData, name: string, ifEmpty = 'null'): string {
  const text = String(form.get(name)).trim() || ifEmpty;
  const problem = jsonProblem(text);
  if (problem) throw new ApiError('invalid_argument', `What is given as ${name} is not JSON: ${problem}`);
  return compact(text);
}

/**
 * Returns a name or an id without the spaces around it, which come with a paste and cannot be seen. Text that was not
 * edited is kept as it is, because a stored name may really have such spaces.
 */
export function readName(form: FormData, name: string, label: string, initial = ''): string {
  const text = String(form.get(name));
  if (text === initial) return text;
  if (text !== '' && text.trim() === '') throw new ApiError('invalid_argument', `${label} has only spaces.`);
  return text.trim();
}
