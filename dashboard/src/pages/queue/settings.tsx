import { useState } from 'preact/hooks';
import { may, type Settings } from '../../api/types';
import { usePoll } from '../../lib/poll';
import { useSession } from '../../shell/session';
import { Icon } from '../../ui/icon';
import { Loaded } from '../../ui/notices';
import { Panel } from '../../ui/page';
import { type Setting, SettingsDialog, textOf } from './settings-form';

const INTERVAL_MS = 5000;

const LIMITS: Setting[] = [
  { label: 'Jobs at once', path: 'maxGlobalConcurrency', kind: 'count' },
  { label: 'Rate', path: 'limiter', kind: 'rate' },
  { label: 'Jobs at once in a group', path: 'group.concurrency', kind: 'count' },
  { label: 'Rate of a group', path: 'group.limiter', kind: 'rate' },
  { label: 'Groups run in order', path: 'group.ordered', kind: 'order' },
];

const RETENTION: Setting[] = [
  { label: 'Keep completed jobs for', path: 'retention.completed.age', kind: 'age' },
  { label: 'Completed jobs to keep', path: 'retention.completed.count', kind: 'count' },
  { label: 'Keep failed jobs for', path: 'retention.failed.age', kind: 'age' },
  { label: 'Failed jobs to keep', path: 'retention.failed.count', kind: 'count' },
];

const EVENT_LOG: Setting[] = [{ label: 'Events to keep', path: 'eventLog', kind: 'log' }];

const REMOVES = 'Finished jobs beyond these are removed for good, also those that are there now.';

export function SettingsPanels({ queue }: { queue: string }) {
  return (
    <div class="columns">
      <SettingsPanel
        title="Limits"
        queue={queue}
        settings={LIMITS}
        note="They hold across all workers, on top of each worker’s own."
      />
      <SettingsPanel title="Retention" queue={queue} settings={RETENTION} note={REMOVES} />
      <SettingsPanel
        title="Default retention"
        queue={null}
        settings={RETENTION}
        note={`For every queue that sets none. ${REMOVES}`}
      />
      <SettingsPanel
        title="Event log"
        queue={queue}
        settings={EVENT_LOG}
        note="The queue stores about this many of its newest events. Without a number the log is off, and its events are lost."
      />
    </div>
  );
}

function SettingsPanel(props: { title: string; queue: string | null; settings: Setting[]; note: string }) {
  const { title, queue, settings, note } = props;
  const { api, info, notify } = useSession();
  const poll = usePoll(title, (signal) => api.settings(queue, signal), INTERVAL_MS);
  const [edited, setEdited] = useState<Settings>();

  async function save(change: Settings) {
    await api.configure(queue, change);
    notify('done', `Saved the ${title.toLowerCase()}.`);
  }

  const opener = poll.value && may(info, 'change') && (queue !== null || info.queues === null) && (
    <button
      type="button"
      class="button small"
      data-once
      aria-label={`Edit the ${title.toLowerCase()}`}
      onClick={() => setEdited(poll.value)}
    >
      <Icon name="edit" />
      Edit
    </button>
  );
  return (
    <Panel title={title} aside={opener}>
      <Loaded poll={poll}>
        {(stored) => (
          <dl class="settings">
            {settings.map((setting) => (
              <div key={setting.path}>
                <dt>{setting.label}</dt>
                <dd>{textOf(setting, stored) || <span class="faint">Not set</span>}</dd>
              </div>
            ))}
          </dl>
        )}
      </Loaded>
      {edited && (
        <SettingsDialog
          title={title}
          note={`${note} Empty a field to clear it.`}
          settings={settings}
          stored={edited}
          save={save}
          onClose={() => setEdited(undefined)}
        />
      )}
    </Panel>
  );
}
