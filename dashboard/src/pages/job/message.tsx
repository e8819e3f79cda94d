import { useRef } from 'preact/hooks';
import { ApiError, Unanswered } from '../../api/client';
import { sendOnce } from '../../api/repeats';
import type { Job, Step } from '../../api/types';
import { useSession } from '../../shell/session';
import { Dialog } from '../../ui/dialog';
import { Field, readJson } from '../../ui/fields';

/** The wait that would take the next message of this name. Of several open waits, that is the one that began last. */
export const openWait = (steps: Step[], name: string): Step | undefined =>
  steps.findLast((step) => step.kind === 'waitFor' && step.name === name && step.state === 'waiting');

/** The form that answers one wait. The message is never left in the store for a later wait of the same name. */
export function Message({ job, wait, onClose }: { job: Job; wait: Step; onClose(): void }) {
  const { api, notify } = useSession();
  const { name, index, startedAt } = wait;
  const hasLostAnswer = useRef(false);

  function tooLate(): ApiError {
    const cause = hasLostAnswer.current
      ? 'has been answered, perhaps by your earlier try, or has ended'
      : 'has already been answered, or has ended';
    return new ApiError('invalid_job_state', `This wait for “${name}” ${cause}. This message was not sent.`);
  }

  async function send(value: string, id: string, isRepeat: boolean) {
    // A job that has started over uses its steps' indexes again, so the index alone does not identify the wait.
    const isSame = (step: Step) => step.index === index && step.startedAt === startedAt;
    if (!isRepeat && !(await api.steps(job)).some(isSame)) throw tooLate();
    try {
      await api.sendMessage(job, value, { name, id, ifStep: index });
    } catch (cause) {
      if (!(cause instanceof Unanswered))
        throw ApiError.from(cause).code === 'invalid_job_state' ? tooLate() : cause;
      hasLostAnswer.current = true;
      throw new Unanswered(cause.code, `${cause.message} Sending it again does not deliver it twice.`);
    }
  }

  async function submit(form: FormData) {
    const value = readJson(form, 'value');
    await sendOnce([job.queueName, job.id, index, startedAt, value], (id, isRepeat) =>
      send(value, id, isRepeat),
    );
    notify('done', `Sent ${name}.`);
  }

  return (
    <Dialog roomy title={`Send “${name}”`} accept="Send" submit={submit} onClose={onClose}>
      <Field
        label="Value"
        name="value"
        rows={6}
        hint={'Any JSON, such as {"approved": true}. Empty is null.'}
      />
    </Dialog>
  );
}
