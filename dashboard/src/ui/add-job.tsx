import type { ComponentChildren } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { ApiError, Unanswered } from '../api/client';
import { sendOnce } from '../api/repeats';
import { may, type WholeJob } from '../api/types';
import { members, objectOf, pretty } from '../lib/json';
import { links, navigate } from '../lib/routes';
import { useSession } from '../shell/session';
import { Dialog } from './dialog';
import { Field, readJson, readName } from './fields';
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
  /** What the dialog says above its fields. */
  note?: ComponentChildren;
}

/** The button "Add job", or with `from` "Clone", and its dialog. It leads to the new job's page. */
export function AddJob({ queue, from, note }: Props) {
  const { api, info, notify } = useSession();
  const [draft, setDraft] = useState<ReturnType<typeof draftOf> | null>(null);
  const lostKey = useRef<string>(undefined);
  if (!may(info, 'add') || (from && !may(info, 'payloads'))) return null;

  function open() {
    lostKey.current = undefined;
    setDraft(draftOf(from));
  }

  /** After a lost answer the form keeps its key, even if it is edited, so that one form never adds two jobs. */
  async function add(target: string, fields: { name: string; data: string; opts: string }, key: string) {
    try {
      return await api.addJob(target, fields, key);
    } catch (cause) {
      const { code, message } = ApiError.from(cause);
      if (cause instanceof Unanswered) {
        lostKey.current = key;
        throw new Unanswered(code, `${message} Adding it again within ten minutes makes no second job.`);
      }
      if (code === 'gone')
        throw new ApiError(code, 'The earlier try did add the job, which has been removed since.');
      if (code === 'conflict' && /idempotency/i.test(message)) {
        throw new ApiError(code, 'The earlier try did add the job, as it was then. No second job was added.');
      }
      throw cause;
    }
  }

  async function submit(form: FormData) {
    const target = queue ?? readName(form, 'queue', 'Queue');
    const fields = {
      name: readName(form, 'name', 'Name', draft?.name),
      data: readJson(form, 'data'),
      opts: readJson(form, 'options', '{}'),
    };
    const { job, created } = await sendOnce(
      [target, fields],
      (key) => add(target, fields, key),
      lostKey.current,
    );
    notify(
      'done',
      created ? `Added ${job.name}.` : 'Nothing was added: this job already has that id or key.',
    );
    navigate(links.job(job));
  }

  return (
    <>
      <button type="button" class="button" data-once onClick={open}>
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
          {note}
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
