import { links, type Route } from '../lib/routes';
import { Badge } from '../ui/badge';
import { Icon, type IconName } from '../ui/icon';
import { useSession } from './session';
import type { Theme } from './theme';

const STORE_NAMES = { memory: 'Memory', sqlite: 'SQLite', postgres: 'PostgreSQL', redis: 'Redis' };

interface Props {
  route: Route;
  connected: boolean;
  theme: Theme;
  onSignOut?(): void;
}

export function TopBar({ route, connected, theme, onSignOut }: Props) {
  const { info } = useSession();
  const onEvents = route.page === 'events';
  return (
    <header class="top-bar">
      <a class="brand" href={links.overview} aria-label="Conveyor">
        <img src="icon.svg" alt="" width="26" height="26" />
        <span class="wide">Conveyor</span>
      </a>
      <nav aria-label="Sections">
        <a href={links.overview} aria-current={!onEvents}>
          Queues
        </a>
        <a href={links.events()} aria-current={onEvents}>
          Events
        </a>
      </nav>
      {info.readOnly && <Badge tone="amber">Read-only</Badge>}
      <span class="muted wide">
        {STORE_NAMES[info.store]} · v{info.version}
      </span>
      <span class="dot wide" data-tone={connected ? 'green' : 'red'}>
        {connected ? 'Live' : 'Offline'}
      </span>
      <div class="tools">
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
