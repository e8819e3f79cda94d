import { may } from '../api/types';
import type { Outage } from '../lib/health';
import { ROOT } from '../lib/root';
import { links, navigate, type Route } from '../lib/routes';
import { Badge } from '../ui/badge';
import { Icon, type IconName } from '../ui/icon';
import { Search } from '../ui/search';
import { useSession } from './session';
import type { Theme } from './theme';

const STORE_NAMES = { memory: 'Memory', sqlite: 'SQLite', postgres: 'PostgreSQL', redis: 'Redis' };

const STATUS = {
  live: ['Live', 'green'],
  slow: ['Slow', 'amber'],
  unavailable: ['No store', 'red'],
  disconnected: ['Offline', 'red'],
};

interface Props {
  route: Route;
  outage?: Outage;
  theme: Theme;
  onSignOut?(): void;
}

export function TopBar({ route, outage, theme, onSignOut }: Props) {
  const { info } = useSession();
  const section = route.page === 'queue' || route.page === 'job' ? 'overview' : route.page;
  const [status, tone] = STATUS[outage?.kind ?? 'live'];
  return (
    <header class="top-bar">
      <a class="brand" href={links.overview} aria-label="Conveyor">
        <img src={`${ROOT}icon.svg`} alt="" width="26" height="26" />
        <span class="wide">Conveyor</span>
      </a>
      <nav aria-label="Sections">
        <a href={links.overview} aria-current={section === 'overview'}>
          Queues
        </a>
        <a href={links.workers()} aria-current={section === 'workers'}>
          Workers
        </a>
        <a href={links.events()} aria-current={section === 'events'}>
          Events
        </a>
        <a href={links.audit()} aria-current={section === 'audit'}>
          Audit
        </a>
      </nav>
      {section !== 'find' && (
        <div class="roomy-only">
          <Search key={location.hash} label="Find a job by id" onSubmit={(id) => navigate(links.find(id))} />
        </div>
      )}
      {!may(info, 'change') && !may(info, 'add') && <Badge tone="amber">Read-only</Badge>}
      <span class="muted roomy-only">
        {STORE_NAMES[info.store]} · v{info.version}
      </span>
      <span class="dot wide" data-tone={tone}>
        {status}
      </span>
      <div class="tools">
        <a class="button quiet tight-only" href={links.find()} title="Find a job" aria-label="Find a job">
          <Icon name="search" />
        </a>
        <Tool
          icon={theme.dark ? 'sun' : 'moon'}
          label={`Use the ${theme.dark ? 'light' : 'dark'} theme`}
          onClick={theme.toggle}
        />
        {onSignOut && <Tool icon="leave" label="Sign out" onClick={onSignOut} />}
      </div>
    </header>
  );
}

function Tool({ icon, label, onClick }: { icon: IconName; label: string; onClick(): void }) {
  return (
    <button type="button" class="button quiet" title={label} aria-label={label} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}
