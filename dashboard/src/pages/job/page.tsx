import type { Job, JobRef } from '../../api/types';
import { usePoll } from '../../lib/poll';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { JobBadge } from '../../ui/badge';
import { Banner, Empty, Loaded } from '../../ui/notices';
import { Page, Panel } from '../../ui/page';
import { Progress } from '../../ui/values';
import { JobActions } from './actions';
import { Attempts } from './attempts';
import { Facts } from './facts';
import { Flow } from './flow';
import { JsonPanel, Logs } from './payloads';

function interval({ state }: Job): number {
  if (state === 'active') return 400;
  return state === 'completed' || state === 'failed' ? 4000 : 1000;
}

export function JobPage({ target }: { target: JobRef }) {
  const { api } = useSession();
  const poll = usePoll(links.job(target), (signal) => api.job(target, signal), interval);
  const job = poll.value;
  const gone = poll.error?.code === 'job_not_found';
  const trail = [
    { label: 'Queues', link: links.overview },
    { label: target.queueName, link: links.queue(target.queueName, job?.state) },
  ];

  return (
    <Page
      title={job?.name ?? target.id}
      trail={trail}
      badge={job && !gone && <JobBadge job={job} />}
      actions={job && !gone && <JobActions job={job} />}
    >
      {gone && job && <Banner tone="amber">This job has been removed. This is how it was last seen.</Banner>}
      {gone && !job ? (
        <div class="card">
          <Empty icon="search" title="No job has this id">
            <p>It may have been removed, by hand or when it finished.</p>
          </Empty>
        </div>
      ) : (
        <Loaded poll={gone ? { value: job } : poll}>{(job) => <JobDetail job={job} gone={gone} />}</Loaded>
      )}
    </Page>
  );
}

function JobDetail({ job, gone }: { job: Job; gone: boolean }) {
  const inFlow = job.parentId !== null || job.childrenIds.length > 0;
  return (
    <div class="job">
      <div class="stack">
        {job.state === 'active' && (
          <Panel title="Progress" aside={<span class="clipped muted">{job.progressMessage}</span>}>
            <div class="panel-body">
              <Progress job={job} />
            </div>
          </Panel>
        )}
        {job.state === 'failed' && (
          <Banner tone={job.failedCode === 'cancelled' ? 'grey' : 'red'}>
            <span class="reason">{job.failedReason}</span>
          </Banner>
        )}
        {inFlow && !gone && <Flow job={job} />}
        <JsonPanel title="Data" value={job.data} />
        {job.state === 'completed' && <JsonPanel title="Result" value={job.returnvalue} />}
        <Attempts attempts={job.attemptLogs} />
        <Logs lines={job.logs} />
      </div>
      <div class="stack">
        <Facts job={job} />
        {Object.keys(job.opts).length > 0 && <JsonPanel title="Options" value={job.opts} />}
      </div>
    </div>
  );
}
