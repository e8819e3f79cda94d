import { useRef, useState } from 'preact/hooks';
import type { Group, Settings } from '../../api/types';
import { plural } from '../../lib/format';
import { useSession } from '../../shell/session';
import { Action } from '../../ui/action';
import { Dialog } from '../../ui/dialog';
import { Field, readName } from '../../ui/fields';
import { Icon } from '../../ui/icon';
import { type Setting, SettingsDialog, textOf } from './settings-form';

export type ConfiguredGroup = Pick<Group, 'id' | 'settings'>;

const OWN_SETTINGS: Setting[] = [
  { label: 'Jobs at once', path: 'concurrency', kind: 'count' },
  { label: 'Rate', path: 'limiter', kind: 'rate' },
  {
    label: 'Weight',
    path: 'weight',
    kind: 'count',
    hint: 'How many jobs the group starts at each turn: a whole number from 1 to 100. By default 1.',
  },
];

const presentIn = (settings: Settings) => OWN_SETTINGS.filter((setting) => textOf(setting, settings));

export function OwnSettings({ settings }: { settings: Settings }) {
  const present = presentIn(settings);
  if (present.length === 0) return <span class="faint">As the queue</span>;
  return (
    <dl class="own-settings">
      {present.map((setting) => (
        <div key={setting.path}>
          <dt>{setting.label}</dt>
          <dd>{textOf(setting, settings)}</dd>
        </div>
      ))}
    </dl>
  );
}

export function ClearSettings({ queue, group }: { queue: string; group: Group }) {
  const { id, settings, waiting } = group;
  const { api } = useSession();
  if (presentIn(settings).length === 0) return null;
  return (
    <Action
      small
      label="Clear"
      subject={`the settings of ${id}`}
      icon="close"
      question={{
        title: 'Clear this group’s settings?',
        detail: `“${id}” will have the queue’s limits for a group, and a weight of 1. It has ${plural(waiting, 'waiting job')}.`,
      }}
      run={() => api.configureGroup(queue, id, null).then(() => `Cleared the settings of the group ${id}.`)}
    />
  );
}

export function GroupSettingsDialog(props: { queue: string; group: ConfiguredGroup; onClose(): void }) {
  const { queue, group, onClose } = props;
  const { api, notify } = useSession();

  async function save(change: Settings) {
    await api.configureGroup(queue, group.id, change);
    notify('done', `Saved the settings of the group ${group.id}.`);
  }

  return (
    <SettingsDialog
      title={`Settings of ${group.id}`}
      note="Each limit replaces the queue’s limit for a group. An empty field means “as the queue”."
      settings={OWN_SETTINGS}
      stored={group.settings}
      save={save}
      onClose={onClose}
    />
  );
}

/**
 * Asks for a group's id and reads the group's settings. A group on another page of the list may already have settings,
 * which a blank form would hide.
 */
export function PickGroup({ queue, onPick }: { queue: string; onPick(group: ConfiguredGroup): void }) {
  const { api } = useSession();
  const [asking, setAsking] = useState(false);
  const picked = useRef<ConfiguredGroup>(undefined);

  async function load(form: FormData) {
    const id = readName(form, 'group', 'Group');
    picked.current = { id, settings: await api.groupSettings(queue, id) };
  }

  // The next dialog opens only after this dialog has closed, so that the focus returns to the button in the end.
  function close(accepted: boolean) {
    setAsking(false);
    if (accepted && picked.current) onPick(picked.current);
  }

  return (
    <>
      <button type="button" class="button small" data-once onClick={() => setAsking(true)}>
        <Icon name="plus" />
        Configure a group
      </button>
      {asking && (
        <Dialog title="Configure a group" accept="Continue" submit={load} onClose={close}>
          <Field
            required
            label="Group"
            name="group"
            hint="The group’s id. The group need not have any jobs yet."
          />
        </Dialog>
      )}
    </>
  );
}
