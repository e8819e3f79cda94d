import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { ApiError } from '../api/client';
import { refreshAll } from '../lib/poll';
import { type Question, useSession } from '../shell/session';
import { reportFailure } from './failure';

interface Props {
  title: string;
  /** The label of the button that goes ahead. */
  accept: string;
  danger?: boolean;
  roomy?: boolean;
  /** Gives a question to ask before the change, if the change needs one. After a no, the form stays open. */
  question?(form: FormData): Promise<Question | undefined>;
  /** Makes the change. If it rejects, the dialog stays open and says why. */
  submit?(form: FormData): Promise<void>;
  /** Called when the dialog has closed. The owner must then stop rendering it. */
  onClose(accepted: boolean): void;
  children: ComponentChildren;
}

/** A modal form. It belongs to the page that opened it, so it closes when the address changes. */
export function Dialog({ title, accept, danger, roomy, question, submit, onClose, children }: Props) {
  const { confirm, notify } = useSession();
  const dialog = useRef<HTMLDialogElement>(null);
  const engaged = useRef(false);
  const heading = useId();
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useState<string | null>(null);

  useLayoutEffect(() => {
    const leave = () => dialog.current?.close();
    dialog.current?.showModal();
    addEventListener('hashchange', leave);
    return () => removeEventListener('hashchange', leave);
  }, []);

  async function goAhead(form: FormData) {
    if (engaged.current) return;
    engaged.current = true;
    setBusy(true);
    setProblem(null);
    try {
      const asked = await question?.(form);
      if (!asked || (dialog.current?.open && (await confirm(asked)))) {
        await submit?.(form);
        dialog.current?.close('accept');
      }
    } catch (cause) {
      if (dialog.current?.open) setProblem(ApiError.from(cause).message);
      else notify('failed', reportFailure(accept, cause));
    }
    if (dialog.current?.open) {
      engaged.current = false;
      setBusy(false);
    }
    if (submit) refreshAll();
  }

  return (
    <dialog
      ref={dialog}
      class={roomy ? 'card dialog roomy' : 'card dialog'}
      aria-labelledby={heading}
      onClose={(event) => onClose(event.currentTarget.returnValue === 'accept')}
    >
      <form
        onSubmit={(event) => {
          event.preventDefault();
          goAhead(new FormData(event.currentTarget));
        }}
      >
        <h2 id={heading}>{title}</h2>
        {children}
        <div class="dialog-foot">
          {problem && (
            <p role="alert" class="problem">
              {problem}
            </p>
          )}
          <div class="actions">
            <button type="button" class="button" data-once onClick={() => dialog.current?.close()}>
              Go back
            </button>
            <button
              type="submit"
              class={danger ? 'button primary danger' : 'button primary'}
              data-once
              aria-busy={busy}
            >
              {accept}
            </button>
          </div>
        </div>
      </form>
    </dialog>
  );
}
