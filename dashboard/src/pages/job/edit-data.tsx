import { useState } from 'preact/hooks';
import { ApiError } from '../../api/client';
import { may, type Status, statusOf, type WholeJob } from '../../api/types';
import { pretty } from '../../lib/json';
import { useSession } from '../../shell/session';
import { Dialog } from '../../ui/dialog';
import { Field, readJson } from '../../ui/fields';
import { Icon } from '../../ui/icon';
import { explainIfStale } from './stale';

/** An active job cannot be edited here, because its handler already has the data and would not see the change. */
const EDITABLE: Status[] = ['waiting', 'delayed', 'waiting-children', 'failed', 'cancelled'];

/** The button and its dialog, which stays open with what was typed if the job starts meanwhile. */
export function EditData({ job }: { job: WholeJob }) {
  const { api, info, notify } = useSession();
  const [draft, setDraft] = useState<{ seen: WholeJob; text: string } | null>(null);

  async function save(seen: WholeJob, form: FormData) {
    const data = readJson(form, 'data');
    const stored = (await api.job(seen)).raw.data;
    if (stored !== seen.raw.data && stored !== data) {
      throw new ApiError('conflict', 'The data has been changed since you opened it. Go back to see it.');
    }
    const now = await explainIfStale(api, seen, api.updateData(seen, data, { ifState: EDITABLE }));
    notify(
      'done',
      `Saved the data of ${seen.name}.${now.state === 'failed' ? ' Retry it to run it with that data.' : ''}`,
    );
  }

  return (
    <>
      {may(info, 'change') && may(info, 'payloads') && EDITABLE.includes(statusOf(job)) && (
        <button
          type="button"
          class="button small"
          data-once
          onClick={() => setDraft({ seen: job, text: pretty(job.raw.data) })}
        >
          <Icon name="edit" />
          Edit data
        </button>
      )}
      {draft && (
        <Dialog
          roomy
          title={`Edit the data of ${job.name}`}
          accept="Save"
          submit={(form) => save(draft.seen, form)}
          onClose={() => setDraft(null)}
        >
          {job.hasSteps && (
            <p class="muted">
              Steps that have completed keep their results. To run a failed job’s step again with the new
              data, open that step and retry from there.
            </p>
          )}
          <Field label="Data" name="data" initial={draft.text} rows={12} required hint="Any JSON." />
        </Dialog>
      )}
    </>
  );
}
