import { useEffect, useLayoutEffect, useMemo, useState } from 'preact/hooks';
import type { Api } from '../api/client';
import type { EventFilter, Info } from '../api/types';
import { type Outage, watchOutages, worstOutage } from '../lib/health';
import { refreshAll, usePoll } from '../lib/poll';
import { links, type Route, useRoute } from '../lib/routes';
import { restoreScroll } from '../lib/scroll-restoration';
import { AuditPage } from '../pages/audit/page';
import { EventsPage } from '../pages/events/page';
import { FindPage } from '../pages/find/page';
import { JobPage } from '../pages/job/page';
import { OverviewPage } from '../pages/overview/page';
import { QueuePage } from '../pages/queue/page';
import { WorkersPage } from '../pages/workers/page';
import { Banner, Empty } from '../ui/notices';
import { Page } from '../ui/page';
import { useFeedback } from './feedback';
import { SessionContext, useSession } from './session';
import type { Theme } from './theme';
import { TopBar } from './top-bar';

const QUEUE_NAMES_INTERVAL_MS = 3000;

const OUTAGE_TITLES = {
  disconnected: 'Disconnected.',
  unavailable: 'The server cannot read its store.',
  slow: 'The server is slow.',
};

interface Props {
  api: Api;
  info: Info;
  theme: Theme;
  /** Absent where the server asks for no token. */
  onSignOut?(): void;
}

export function Workspace({ api, info, theme, onSignOut }: Props) {
  const route = useRoute();
  const [feedback, feedbackView] = useFeedback();
  const [outage, setOutage] = useState<Outage>();
  const connected = !outage || outage.kind === 'slow';
  const session = useMemo(() => ({ api, info, connected, ...feedback }), [api, info, connected, feedback]);
  useEffect(() => watchOutages(() => setOutage(worstOutage())), []);
  useLayoutEffect(focusSearchOnSlash, []);
  useLayoutEffect(restoreScroll, [route]);

  return (
    <SessionContext.Provider value={session}>
      <TopBar route={route} outage={outage} theme={theme} onSignOut={onSignOut} />
      <main class={connected ? undefined : 'stale'}>
        {outage && <OutageBanner {...outage} />}
        <CurrentPage route={route} />
      </main>
      {feedbackView}
    </SessionContext.Provider>
  );
}

function CurrentPage({ route }: { route: Route }) {
  switch (route.page) {
    case 'overview':
      return <OverviewPage view={route.view} />;
    case 'queue':
      return <QueuePage key={route.name} name={route.name} view={route.view} />;
    case 'job':
      return <JobPage key={links.job(route.job)} target={route.job} />;
    case 'workers':
      return <WorkersPage view={route.view} />;
    case 'audit':
      return <AuditPage cursor={route.cursor} />;
    case 'find':
      return <FindPage id={route.id} />;
    case 'events':
      return <Events filter={route.filter} />;
    case 'unknown':
      return (
        <Page title="Page not found">
          <Empty icon="search" title="There is nothing at this address">
            <a href={links.overview}>Go to the overview</a>
          </Empty>
        </Page>
      );
  }
}

function Events({ filter }: { filter: EventFilter }) {
  const { api } = useSession();
  const options = { costly: true, remember: true };
  const { value } = usePoll('queues', (signal) => api.queues(signal), QUEUE_NAMES_INTERVAL_MS, options);
  return <EventsPage filter={filter} queues={value?.queues ?? []} />;
}

function OutageBanner({ kind, message }: Outage) {
  const tryNow = (
    <button type="button" class="button small" onClick={refreshAll}>
      Try now
    </button>
  );
  return (
    <div class="outage">
      <Banner tone={kind === 'slow' ? 'amber' : 'red'} action={kind !== 'slow' && tryNow}>
        <strong>{OUTAGE_TITLES[kind]}</strong> {message} <span>What you see may be out of date.</span>
      </Banner>
    </div>
  );
}

/** `/` goes to the page's own search field, or else to the one in the top bar. */
function focusSearchOnSlash(): () => void {
  function onKey(event: KeyboardEvent) {
    const typing =
      event.target instanceof Element && event.target.closest('input:not([type=checkbox]), textarea, dialog');
    if (event.key !== '/' || event.ctrlKey || event.metaKey || typing) return;
    const search =
      document.querySelector<HTMLInputElement>('main [type=search]') ??
      document.querySelector<HTMLInputElement>('[type=search]');
    if (search) event.preventDefault();
    search?.focus();
    search?.select();
  }
  addEventListener('keydown', onKey);
  return () => removeEventListener('keydown', onKey);
}
