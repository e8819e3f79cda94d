import { useState } from 'preact/hooks';
import { type Group, may, type Status } from '../../api/types';
import { formatCount } from '../../lib/format';
import { links, navigate } from '../../lib/routes';
import { useScan } from '../../lib/scan';
import { useSession } from '../../shell/session';
import { Action } from '../../ui/action';
import { Badge } from '../../ui/badge';
import { Icon } from '../../ui/icon';
import { Empty, Loaded } from '../../ui/notices';
import { Panel } from '../../ui/page';
import { CursorPager } from '../../ui/pager';
import { Search } from '../../ui/search';
import { type Column, Table } from '../../ui/table';
import { Time } from '../../ui/values';
import {
  ClearSettings,
  type ConfiguredGroup,
  GroupSettingsDialog,
  OwnSettings,
  PickGroup,
} from './group-settings';

const INTERVAL_MS = 2000;
const PAGE_SIZE = 50;
/** The server lists groups only by id, so a search reads this many at a time and keeps those that match. */
const SEARCH_STEP = 500;

export function GroupList({ queue, cursor, text }: { queue: string; cursor?: string; text?: string }) {
  const { api, info } = useSession();
  // The list owns the dialog, because a group's row disappears when the group's last job ends.
  const [edited, setEdited] = useState<ConfiguredGroup>();
  const link = (cursor?: string) => links.jobs(queue, { tab: 'groups', text, cursor });
  const wanted = text?.trim().toLowerCase() ?? '';
  const poll = useScan<Group>(link(cursor), {
    cursor,
    size: PAGE_SIZE,
    intervalMs: INTERVAL_MS,
    costly: true,
    keyOf: ({ id }) => id,
    async step(cursor, room, signal) {
      const { groups, nextCursor } = await api.groups(
        queue,
        { limit: wanted ? SEARCH_STEP : room, cursor },
        signal,
      );
      return { rows: groups.filter(({ id }) => id.toLowerCase().includes(wanted)), nextCursor };
    },
  });

  const count = (title: string, tab: Status & keyof Group): Column<Group> => ({
    title,
    class: 'number figure labelled',
    cell: (group) => (
      <a class={group[tab] > 0 ? 'plain' : 'faint'} href={links.jobs(queue, { tab, group: group.id })}>
        {formatCount(group[tab])}
      </a>
    ),
  });
  const toggle = ({ id, paused }: Group) => (
    <Action
      small
      label={paused ? 'Resume' : 'Pause'}
      subject={id}
      icon={paused ? 'play' : 'pause'}
      run={async () => {
        await api.changeQueue(queue, paused ? 'resume' : 'pause', { group: id });
        return `${paused ? 'Resumed' : 'Paused'} the group ${id}.`;
      }}
    />
  );
  const actions = (group: Group) => (
    <span class="actions">
      <ClearSettings queue={queue} group={group} />
      <button
        type="button"
        class="button small"
        data-once
        aria-label={`Edit the settings of ${group.id}`}
        onClick={() => setEdited(group)}
      >
        <Icon name="edit" />
        Edit
      </button>
      {toggle(group)}
    </span>
  );
  const columns: Column<Group>[] = [
    {
      title: 'Group',
      class: 'lead',
      cell: ({ id, paused, pausedUntil }) => (
        <span class="inline">
          <a class="name" href={links.jobs(queue, { group: id })}>
            {id}
          </a>
          {paused && (
            <Badge tone="amber">
              Paused
              {pausedUntil && (
                <>
                  , resumes <Time iso={pausedUntil} />
                </>
              )}
            </Badge>
          )}
        </span>
      ),
    },
    count('Active', 'active'),
    count('Waiting', 'waiting'),
    {
      title: 'Own settings',
      class: 'detail overrides wraps',
      cell: ({ settings }) => <OwnSettings settings={settings} />,
    },
    ...(!may(info, 'change') ? [] : [{ title: 'Actions', class: 'number controls three', cell: actions }]),
  ];

  const tools = (
    <div class="actions">
      <Search
        label="Search groups"
        value={text}
        onInput={(text) => navigate(links.jobs(queue, { tab: 'groups', text }), { replace: true })}
      />
      {may(info, 'change') && <PickGroup queue={queue} onPick={setEdited} />}
    </div>
  );

  return (
    <Panel title="Groups" aside={tools}>
      <Loaded poll={poll}>
        {({ rows: groups, partial }) =>
          groups.length === 0 && (partial || wanted) ? (
            <Empty icon="search" title={partial ? 'Searching…' : 'No group matches'} />
          ) : groups.length === 0 ? (
            <Empty icon="inbox" title={cursor ? 'No more groups' : 'No group has work, a pause or settings'}>
              <p>
                A job joins one with the option <code>{'group: { id }'}</code>.
              </p>
            </Empty>
          ) : (
            <div class="list">
              <Table label="Groups" columns={columns} rows={groups} rowKey={({ id }) => id} />
            </div>
          )
        }
      </Loaded>
      <CursorPager cursor={cursor} next={poll.value?.nextCursor} link={link} />
      {edited && <GroupSettingsDialog queue={queue} group={edited} onClose={() => setEdited(undefined)} />}
    </Panel>
  );
}
