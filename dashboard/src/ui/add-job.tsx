import { useState } from 'preact/hooks';
import { may, type WholeJob } from '../api/types';
import { members, objectOf, pretty } from '../lib/json';
import { links, navigate } from '../lib/routes';
import { useSession } from '../shell/session';
import { Dialog } from './dialog';
import { Field, readJson } from './fields';
import { Icon } from './icon';

/**
 * These options are not copied to a clone, because they would make it a duplicate of the original, delay it,
 * register a schedule, or change the original's parent.
 */
const NOT_CLONED = ['jobId', 'deduplication', 'delay', 'repeat', 'parent'];

interface Props {
  /** The queue to add to. If it is not given, the dialog asks for it. */
  queue?: string;
  /** The job to clone. */
  from?: WholeJob;
}

/** The button "Add job", or with `from` "Clone", and its dialog. It leads to the new job's page. */
export function AddJob({ queue, from }: Props) {
  const { api, info, notify } = useSession();
  const [draft, setDraft] = useState<ReturnType<typeof draftOf> | null>(null);
  if (!may(info, 'add') || (from && !may(info, 'payloads'))) return null;

  async function submit(form: FormData) {
    const { job, created } = await api.addJob(queue ?? String(form.get('queue')), {
      name: String(form.get('name')),
      data: readJson(form, 'data'),
      opts: readJson(form, 'options', '{}'),
    });
    notify(
      'done',
      created ? `Added ${job.name}.` : 'Nothing was added: this job already has that id or key.',
    );
    navigate(links.job(job));
  }

  return (
    <>
      <button type="button" class="button" data-once onClick={() => setDraft(draftOf(from))}>
        <Icon name={from ? 'copy' : 'plus'} />
        {from ? 'Clone' : 'Add job'}
      </button>
      {draft && (
        <Dialog
          roomy
          title={queue === undefined ? 'Add a job' : `Add a job to ${queue}`}
          accept="Add job"
          submit={submit}
          onClose={() => setDraft(null)}
        >
          {queue === undefined && <Field label="Queue" name="queue" required />}
          <Field label="Name" name="name" initial={draft.name} required />
          <Field label="Data" name="data" initial={draft.data} rows={8} hint="Any JSON." />
          <Field
            label="Options"
            name="options"
            initial={draft.opts}
            rows={3}
            hint={'Those of queue.add, such as {"attempts": 3, "delay": "5m"}.'}
          />
        </Dialog>
      )}
    </>
  );
}

function draftOf(job?: WholeJob) {
  if (!job) return { name: '', data: '{}', opts: '' };
  const opts = [...members(job.raw.opts)].filter(([name]) => !NOT_CLONED.includes(name));
  return { name: job.name, data: pretty(job.raw.data), opts: opts.length > 0 ? pretty(objectOf(opts)) : '' };
}
