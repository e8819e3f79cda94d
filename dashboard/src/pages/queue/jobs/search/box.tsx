import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { refreshAll } from '../../../../lib/poll';
import { type Filter, navigate } from '../../../../lib/routes';
import { useSession } from '../../../../shell/session';
import { reportFailure } from '../../../../ui/failure';
import { Search } from '../../../../ui/search';
import { interpret } from './interpret';

/**
 * The search field of a list of jobs. `isPending` is true while the field shows something that the list does not
 * reflect yet. `applied` is the text in the address.
 */
export function useSearchBox(
  queue: string,
  filter: Filter,
  applied: string,
  link: (change: Filter) => string,
) {
  const { api, notify } = useSession();
  const [typed, setTyped] = useState(applied);
  const latest = useRef(typed);
  latest.current = typed;
  // A search that became a field leaves the box, also when the text in the address stays the same.
  useLayoutEffect(() => setTyped(applied), [applied, filter.data, filter.meta]);

  async function submit(text = typed.trim()) {
    const place = location.hash;
    try {
      const change = await interpret(api, queue, filter, text);
      if (location.hash !== place || (text !== '' && latest.current.trim() !== text)) return;
      if ((change.text ?? '') === applied && link(change) === link({})) {
        setTyped(applied);
        refreshAll();
      } else navigate(link(change));
    } catch (error) {
      notify('failed', reportFailure('The search', error));
    }
  }

  const box = (
    <Search
      label="Search id, data, error"
      placeholder="Any text, or customer=4711"
      value={applied}
      draft={typed}
      onInput={setTyped}
      onSubmit={submit}
    />
  );
  return { box, isPending: typed.trim() !== applied.trim(), submit: () => submit() };
}
