import { useState } from 'preact/hooks';
import { ApiError } from '../api/client';
import { refreshAll } from '../lib/poll';
import type { Question } from '../shell/feedback';
import { useSession } from '../shell/session';
import { Icon, type IconName } from './icon';

interface Props {
  label: string;
  icon: IconName;
  /** Asked first, for what cannot be undone. */
  question?: Omit<Question, 'accept'>;
  /** Makes the change, and resolves with a sentence that reports it. */
  run(): Promise<string>;
  small?: boolean;
}

/** A button that changes something on the server. A read-only server gets none. */
export function Action({ label, icon, question, run, small }: Props) {
  const { info, confirm, notify } = useSession();
  const [busy, setBusy] = useState(false);
  if (info.readOnly) return null;

  async function perform() {
    if (busy || (question && !(await confirm({ ...question, accept: label })))) return;
    setBusy(true);
    try {
      notify('done', await run());
    } catch (error) {
      notify('failed', `${label} failed. ${ApiError.from(error).message}`);
    }
    setBusy(false);
    refreshAll();
  }

  // Not `disabled`, which would take the keyboard's focus away.
  return (
    <button type="button" class={small ? 'button small' : 'button'} aria-disabled={busy} onClick={perform}>
      <Icon name={icon} />
      {label}
    </button>
  );
}
