import type { Job } from '../../api/types';
import { ON_DEMAND, usePoll } from '../../lib/poll';
import { useSession } from '../../shell/session';
import { Action } from '../../ui/action';
import { loadParent } from './family';

/** The button that takes a child from its parent. A called child has none, because its call needs its result. */
export function Detach({ job }: { job: Job }) {
  const { api } = useSession();
  const { value } = usePoll(job.createdAt, (signal) => loadParent(api, job, signal), ON_DEMAND);
  if (!value || value.wasCalled) return null;
  const { name } = value.parent;
  return (
    <Action
      label="Detach"
      icon="leave"
      question={{
        title: 'Detach this job?',
        detail: `“${job.name}” leaves its flow for good. Its parent “${name}” will neither wait for it nor get its result.`,
      }}
      run={() => api.changeJob(job, 'detach').then(() => `Detached ${job.name} from ${name}.`)}
    />
  );
}
