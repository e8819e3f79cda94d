import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { may, type Settings } from '../../api/types';
import { formatCount } from '../../lib/format';
import { type Polled, usePoll } from '../../lib/poll';
import { type Question, useSession } from '../../shell/session';
import { Icon } from '../../ui/icon';
import { Loaded } from '../../ui/notices';
import { Panel } from '../../ui/page';
import { askAboutRetention, type Ending, ruleOf } from './retention';
import { type Setting, SettingsDialog, textOf } from './settings-form';

const INTERVAL_MS = 5000;

const LIMITS: Setting[] = [
  { label: 'Jobs at once', path: 'maxGlobalConcurrency', kind: 'count' },
  { label: 'Rate', path: 'limiter', kind: 'rate' },
  { label: 'Jobs at once in a group', path: 'group.concurrency', kind: 'count' },
  { label: 'Rate of a group', path: 'group.limiter', kind: 'rate' },
  { label: 'Groups run in order', path: 'group.ordered', kind: 'order' },
];

const COUNT_HINT = 'A whole number. With 0, none is kept.';

const RETENTION: Setting[] = [
  { label: 'Keep completed jobs for', path: 'retention.completed.age', kind: 'age' },
  { label: 'Completed jobs to keep', path: 'retention.completed.count', kind: 'count', hint: COUNT_HINT },
  { label: 'Keep failed jobs for', path: 'retention.failed.age', kind: 'age' },
  { label: 'Failed jobs to keep', path: 'retention.failed.count', kind: 'count', hint: COUNT_HINT },
];

const EVENT_LOG: Setting[] = [{ label: 'Events to keep', path: 'eventLog', kind: 'log' }];

const REMOVES = 'Finished jobs beyond these are removed for good, also those that are there now.';

const endingOf = ({ path }: Setting) => path.split('.')[1] as Ending;

export function SettingsPanels({ queue }: { queue: string }) {
  const { api } = useSession();
  const own = usePoll(queue, (signal) => api.settings(queue, signal), INTERVAL_MS);
  const defaults = usePoll('store', (signal) => api.settings(null, signal), INTERVAL_MS);
  const isReplaced = (setting: Setting) => ruleOf(own.value, endingOf(setting)) !== undefined;

  function inherited(setting: Setting, text: string) {
    if (text) return text;
    const byDefault = !isReplaced(setting) && textOf(setting, defaults.value ?? {});
    return byDefault ? (
      <Noted note="from the default">{byDefault}</Noted>
    ) : (
      <span class="faint">No limit</span>
    );
  }
  const overridden = (setting: Setting, text: string) =>
    text && isReplaced(setting) ? (
      <Noted note="not for this queue">
        <s>{text}</s>
      </Noted>
    ) : (
      text
    );

  return (
    <div class="columns">
      <SettingsPanel
        title="Limits"
        queue={queue}
        poll={own}
        settings={LIMITS}
        note="They hold across all workers, on top of each worker’s own."
      />
      <SettingsPanel
        title="Retention"
        queue={queue}
        poll={own}
        settings={RETENTION}
        note={`${REMOVES} An age or a count here replaces both of the default’s for that state.`}
        show={inherited}
        question={(change) => askAboutRetention(api, queue, change)}
      />
      <SettingsPanel
        title="Default retention"
        queue={null}
        poll={defaults}
        settings={RETENTION}
        note={`For every queue that sets none. ${REMOVES}`}
        show={overridden}
        question={(change) => askAboutRetention(api, null, change)}
      />
      <SettingsPanel
        title="Event log"
        queue={queue}
        poll={own}
        settings={EVENT_LOG}
        note="The queue stores about this many of its newest events. Without a number the log is off, and its events are lost."
        question={async (change) => askAboutLog(own.value ?? {}, change)}
      />
    </div>
  );
}

function Noted({ note, children }: { note: string; children: ComponentChildren }) {
  return (
    <>
      <span>{children}</span> <span class="muted note">{note}</span>
    </>
  );
}

function askAboutLog(stored: Settings, change: Settings): Question | undefined {
  const sizeOf = ({ eventLog }: Settings) => Number((eventLog as Settings | null | undefined)?.count ?? 0);
  const lost = sizeOf(stored) - sizeOf(change);
  if (change.eventLog === undefined || lost <= 0) return undefined;
  return {
    title: change.eventLog ? 'Shorten the event log?' : 'Turn the event log off?',
    accept: 'Save and delete',
    detail: `About ${formatCount(lost)} stored events at most are deleted for good, and a reader that has not had them misses them. No job is changed.`,
  };
}

interface PanelProps {
  title: string;
  /** `null` stands for the store. */
  queue: string | null;
  poll: Polled<Settings>;
  settings: Setting[];
  note: string;
  /** Shows a setting whose stored text is not all that is in force. */
  show?(setting: Setting, text: string): ComponentChildren;
  question?(change: Settings): Promise<Question | undefined>;
}

function SettingsPanel({
  title,
  queue,
  poll,
  settings,
  note,
  show = (_, text) => text,
  question,
}: PanelProps) {
  const { api, info, notify } = useSession();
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
                <dd>{show(setting, textOf(setting, stored)) || <span class="faint">Not set</span>}</dd>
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
          question={question}
          save={save}
          onClose={() => setEdited(undefined)}
        />
      )}
    </Panel>
  );
}
