import { useRef, useState } from 'preact/hooks';
import { may } from '../api/types';
import { isSettling, settle, useSettling } from '../lib/intent';
import { refreshAll } from '../lib/poll';
import { type Question, useSession } from '../shell/session';
import { reportFailure } from './failure';
import { Icon, type IconName } from './icon';

export type Asked = Omit<Question, 'accept'> & { accept?: string };

/** Thrown by an action that did less than was asked. Its message is the whole report. */
export class Shortfall extends Error {}

interface Props {
  label: string;
  icon: IconName;
  /** Names what the button acts on, for screen readers, when several buttons have the same label. */
  subject?: string;
  /**
   * A confirmation to ask for first, for changes that cannot be undone. A function can fetch data to build the
   * question.
   */
  question?: Asked | (() => Promise<Asked | undefined>);
  /**
   * Makes the change, and resolves with a sentence that reports it. The function that is called is the one from the
   * render in which the button was pressed.
   */
  run(): Promise<string>;
  small?: boolean;
}

/**
 * A button that changes something on the server, and ignores accidental repeated clicks. It is not shown to a user
 * who may change nothing.
 */
export function Action({ label, icon, subject, question, run, small }: Props) {
  const { info, confirm, notify } = useSession();
  const [busy, setBusy] = useState(false);
  const engaged = useRef(false);
  const settling = useSettling();
  if (!may(info, 'change')) return null;

  async function isMeant() {
    const place = location.hash;
    const asked = typeof question === 'function' ? await question() : question;
    return location.hash === place && (!asked || confirm({ accept: label, ...asked }));
  }

  async function perform() {
    if (engaged.current || isSettling()) return;
    engaged.current = true;
    setBusy(true);
    try {
      if (!(await isMeant())) return;
      settle();
      notify('done', await run());
    } catch (error) {
      notify('failed', error instanceof Shortfall ? error.message : reportFailure(label, error));
    } finally {
      engaged.current = false;
      setBusy(false);
      refreshAll();
    }
  }

  // This uses `aria-disabled`, because `disabled` would take away the keyboard focus.
  return (
    <button
      type="button"
      class={small ? 'button small' : 'button'}
      data-once
      aria-label={subject === undefined ? undefined : `${label} ${subject}`}
      aria-busy={busy}
      aria-disabled={busy || settling}
      onClick={perform}
    >
      <Icon name={icon} />
      {label}
    </button>
  );
}
