import { useEffect, useMemo, useState } from 'preact/hooks';
import type { Api, ApiError } from '../api/client';
import type { Info } from '../api/types';
import { refreshAll, usePoll } from '../lib/poll';
import { RateHistory } from '../lib/rates';
import { links, type Route, useRoute } from '../lib/routes';
import { EventsPage } from '../pages/events/page';
import { JobPage } from '../pages/job/page';
import { OverviewPage } from '../pages/overview/page';
import { QueuePage } from '../pages/queue/page';
import { Banner, Empty } from '../ui/notices';
import { Page } from '../ui/page';
import { useFeedback } from './feedback';
import { type Activity, SessionContext } from './session';
import type { Theme } from './theme';
import { TopBar } from './top-bar';

const QUEUES_INTERVAL_MS = 1000;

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
  const [history] = useState(() => new RateHistory());
  const { value: activity, error } = usePoll(
    'queues',
    async (signal): Promise<Activity> => {
      const { queues } = await api.queues(signal);
      return { queues, samples: history.record(Date.now(), queues) };
    },
    QUEUES_INTERVAL_MS,
  );
  const connected = !error;
  const session = useMemo(() => ({ api, info, connected, ...feedback }), [api, info, connected, feedback]);
  useEffect(focusSearchOnSlash, []);

  return (
    <SessionContext.Provider value={session}>
      <TopBar route={route} connected={!error} theme={theme} onSignOut={onSignOut} />
      <main class={error ? 'stale' : undefined}>
        {error && <Outage error={error} />}
        <CurrentPage route={route} activity={activity} />
      </main>
      {feedbackView}
    </SessionContext.Provider>
  );
}

function CurrentPage({ route, activity }: { route: Route; activity?: Activity }) {
  switch (route.page) {
    case 'overview':
      return <OverviewPage activity={activity} />;
    case 'queue':
      return <QueuePage key={route.name} {...route} activity={activity} />;
    case 'job':
      return <JobPage key={links.job(route.job)} target={route.job} />;
    case 'events':
      return <EventsPage filter={route.filter} queues={activity?.queues ?? []} />;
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

function Outage({ error }: { error: ApiError }) {
  const title = error.code === 'disconnected' ? 'Disconnected.' : 'The server cannot read its store.';
  return (
    <Banner
      tone="red"
      action={
        <button type="button" class="button small" onClick={refreshAll}>
          Try now
        </button>
      }
    >
      <strong>{title}</strong> {error.message} <span>What you see may be out of date. Retrying…</span>
    </Banner>
  );
}

function focusSearchOnSlash(): () => void {
  function onKey(event: KeyboardEvent) {
    if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement)
      return;
    const search = document.querySelector<HTMLElement>('input[type=search]');
    if (search) event.preventDefault();
    search?.focus();
  }
  addEventListener('keydown', onKey);
  return () => removeEventListener('keydown', onKey);
}
