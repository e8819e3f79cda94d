import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { EventFilter } from '../../api/types';
import { formatCount, plural } from '../../lib/format';
import { keep, recall } from '../../lib/remembered';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import type { Tone } from '../../ui/badge';
import { Icon } from '../../ui/icon';
import { Banner, Empty } from '../../ui/notices';
import { MAX_ROWS } from './inbox';
import { Rows } from './rows';
import { follow, NO_TAIL, type Row, type Tail } from './tail';

export function LiveTail({ filter }: { filter: EventFilter }) {
  const { api, connected } = useSession();
  const key = `tail ${links.events(filter)}`;
  const [tail, setTail] = useState(() => resumed(recall<Left>(key)));
  const [paused, setPaused] = useState(false);
  const [pointedAt, setPointedAt] = useState(false);

  useEffect(() => {
    const stop = new AbortController();
    follow(filter, api.token, stop.signal, setTail);
    return () => stop.abort();
  }, [api]);

  // The stream stays open while the server cannot reach its store, although events from other nodes are lost during
  // that time.
  useEffect(() => {
    if (connected) return;
    const [from, { breaks }] = [Date.now(), tail];
    return () =>
      setTail((now) =>
        now.connection.is === 'live' && now.breaks === breaks ? withGap(now, 'outage', from) : now,
      );
  }, [connected]);

  // The list is frozen while the user points at it, or the row would move away before the click.
  const shown = useRef(tail.rows);
  if (!paused && !pointedAt) shown.current = tail.rows;
  const rows = shown.current;
  const table = useMemo(() => <Rows rows={rows} />, [rows]);

  // What is kept is what the user saw, so that Back from a job leads to the row that was clicked.
  const seen = useRef({ tail, at: Date.now() });
  seen.current = { tail: { ...tail, rows }, at: rows === tail.rows ? Date.now() : seen.current.at };
  useLayoutEffect(() => () => keep(key, seen.current), []);

  function clear() {
    shown.current = [];
    setPointedAt(false);
    setTail((tail) => ({ ...NO_TAIL, connection: tail.connection }));
  }

  const [tone, label] = describe(tail, connected, paused || pointedAt);
  return (
    <section class="card panel" aria-label="Live tail">
      <div class="panel-head">
        <p class="tail-status">
          <strong class="dot" data-tone={tone} role="status">
            {label}
          </strong>
          <span class="muted">{plural(tail.received, 'event')}</span>
          {tail.dropped > 0 && <span class="problem">{formatCount(tail.dropped)} dropped</span>}
          {tail.breaks > 0 && <span class="problem">{plural(tail.breaks, 'break')}</span>}
        </p>
        <div class="actions">
          <button type="button" class="button small" data-once onClick={() => setPaused(!paused)}>
            <Icon name={paused ? 'play' : 'pause'} />
            {paused ? 'Resume' : 'Pause'}
          </button>
          <button type="button" class="button small" onClick={clear}>
            Clear
          </button>
        </div>
      </div>
      {tail.connection.is === 'broken' && (
        <Banner tone="red">
          The event stream is broken, so events are being missed. {tail.connection.why}
        </Banner>
      )}
      {rows.length === 0 ? (
        <Empty icon="pulse" title="Waiting for events">
          <p>Events appear as they happen. Earlier ones are not kept.</p>
        </Empty>
      ) : (
        <div
          class="tail"
          onFocusIn={() => setPaused(true)}
          // This listens for a move rather than an enter, so that rows which appear under a resting pointer do not
          // freeze the list.
          onPointerMove={() => setPointedAt(true)}
          onPointerLeave={() => setPointedAt(false)}
        >
          {table}
        </div>
      )}
      {rows.length === MAX_ROWS && <p class="panel-foot">The newest {MAX_ROWS} are shown.</p>}
    </section>
  );
}

/** A tail as the user left it, and the time up to which it is complete. */
interface Left {
  tail: Tail;
  at: number;
}

function resumed(left?: Left): Tail {
  if (!left?.tail.rows.length) return NO_TAIL;
  return withGap({ ...left.tail, connection: NO_TAIL.connection }, 'away', left.at);
}

function withGap(tail: Tail, gap: 'outage' | 'away', from: number): Tail {
  const row: Row = { gap, from, to: Date.now(), serial: -from };
  return { ...tail, rows: [row, ...tail.rows].slice(0, MAX_ROWS) };
}

function describe({ connection }: Tail, connected: boolean, isHeld: boolean): [Tone, string] {
  if (connection.is === 'broken') return ['red', 'Reconnecting…'];
  // A stream from a frozen server stays open, so only the failure of other requests reveals the problem.
  if (!connected) return ['red', 'No answer'];
  if (connection.is === 'connecting') return ['grey', 'Connecting…'];
  return isHeld ? ['amber', 'Paused'] : ['green', 'Streaming'];
}
