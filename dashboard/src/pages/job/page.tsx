import { type JobRef, may, type Step, statusOf, type WholeJob } from '../../api/types';
import type { Polled } from '../../lib/poll';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Badge, JobBadge } from '../../ui/badge';
import { Banner, Empty, Loaded } from '../../ui/notices';
import { Page, Panel } from '../../ui/page';
import { Progress } from '../../ui/values';
import { JobActions } from './actions';
import { Attempts, OtherLogs } from './attempts';
import { EditData } from './edit-data';
import { Facts } from './facts';
import { Flow } from './flow';
import { awaitedIn } from './graph/neighbours';
import { Graph } from './graph/panel';
import { useGraph } from './graph/use-graph';
import { Output } from './output';
import { Json } from './payloads';
import { isFinished } from './phase';
import { Steps } from './steps/panel';
import { undoAttemptOf } from './steps/record';
import { useSteps } from './steps/use-steps';
import { Trouble } from './trouble';
import { useJob } from './use-job';
import { Waiting } from './waiting';

export function JobPage({ target }: { target: JobRef }) {
  const poll = useJob(target);
  const { value: job, gone } = poll;
  const steps = useSteps(job, gone);
  const trail = [
    { label: 'Queues', link: links.overview },
    { label: target.queueName, link: links.queue(target.queueName, job && statusOf(job)) },
  ];

  return (
    <Page
      title={job?.name ?? target.id}
      trail={trail}
      badge={
        job && (
          <>
            {(!gone || isFinished(job)) && <JobBadge job={job} />}
            {gone && <Badge tone="grey">Removed</Badge>}
          </>
        )
      }
      actions={job && !gone && <JobActions job={job} steps={steps.value ?? []} />}
    >
      {gone && job && (
        <Banner tone="amber">
          This job has been removed. This is how it {isFinished(job) ? 'ended' : 'was last seen'}.
        </Banner>
      )}
      {gone && !job ? (
        <div class="card">
          <Empty icon="search" title="No job has this id">
            <p>It may have been removed, by hand or when it finished.</p>
          </Empty>
        </div>
      ) : (
        <Loaded poll={poll}>
          {/* Another job may take the id, and must inherit nothing from this one. */}
          {(job) => <JobDetail key={job.createdAt} job={job} steps={steps} gone={gone} />}
        </Loaded>
      )}
    </Page>
  );
}

function JobDetail({ job, steps, gone }: { job: WholeJob; steps: Polled<Step[]>; gone: boolean }) {
  const graph = useGraph(job);
  const seesContent = may(useSession().info, 'payloads');
  const hasChildren =
    job.childrenIds.length > 0 || (graph.value && awaitedIn(graph.value, 'child').length > 0);
  const hasCalled = steps.value?.some((step) => step.kind === 'call');
  const undoAttempt = undoAttemptOf(job, steps.value ?? []);
  const inFlow = job.parentId !== null || hasChildren || hasCalled;
  return (
    <div class="job">
      <div class="stack">
        <Trouble job={job} steps={gone ? [] : (steps.value ?? [])} />
        {job.state === 'active' && !gone && (job.progress > 0 || job.progressMessage) && (
          <Panel title="Progress" aside={<span class="clipped muted">{job.progressMessage}</span>}>
            <div class="panel-body">
              <Progress job={job} />
            </div>
          </Panel>
        )}
        {job.progressDetails !== null && (
          <Panel title="Progress details">
            <Json name="progress-details" json={job.raw.progressDetails} />
          </Panel>
        )}
        <Waiting job={job} steps={steps.value ?? []} graph={graph.value} gone={gone} />
        {!gone && <Graph poll={graph} />}
        <Steps job={job} poll={steps} gone={gone} />
        {seesContent && <Output job={job} gone={gone} />}
        {inFlow && !gone && <Flow job={job} />}
        {seesContent && job.state === 'completed' && (
          <Panel title="Result">
            <Json name="result" json={job.raw.returnvalue} />
          </Panel>
        )}
        <Panel title="Data" aside={!gone && <EditData job={job} />}>
          {seesContent ? (
            <Json name="data" json={job.raw.data} />
          ) : (
            <p class="panel-body muted">You may not see this job’s data, result, logs, output or errors.</p>
          )}
        </Panel>
        <Attempts job={job} gone={gone} undoAttempt={undoAttempt} />
        <OtherLogs job={job} />
      </div>
      <div class="stack">
        <Facts job={job} undoAttempt={undoAttempt} />
        {Object.keys(job.opts).length > 0 && (
          <Panel title="Options">
            <Json name="options" json={job.raw.opts} />
          </Panel>
        )}
      </div>
    </div>
  );
}
