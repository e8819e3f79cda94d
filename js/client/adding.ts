// Adds carry a key, by which the server recognises one that is sent again after a lost reply.

import type { FlowJob, JobOptions } from '../index.js';
import { checkIsObject, invalid, wrongType } from '../model/checks.js';
import { encodeOptions, encodeValue, storedJobOptions } from '../model/json.js';
import { pendingCheck } from '../model/pending-check.js';
import { type Job, type SentJobs, toJobs } from './job.js';
import type { Resource } from './resource.js';
import type { Call } from './transport.js';
import { randomKey, withField } from './values.js';

type Entry = Partial<FlowJob>;

interface Tree {
  job: Job;
  children?: Tree[];
}

/**
 * Sends one job, or the list that is a request's only field. The jobs are encoded at once, so that the caller's later
 * changes cannot bypass their checks.
 */
export async function add<Reply>(
  to: Resource,
  route: string,
  request: Entry | { jobs: readonly Entry[] } | { flows: readonly Entry[] },
  call: Call,
  defaults: JobOptions = {},
): Promise<Reply> {
  const [{ definitions }, checks] = [to, [] as unknown[]];
  function encode(entry: Entry): string {
    const { data, opts, children, ...rest } = checkIsObject('job', entry);
    if (opts?.tx) throw invalid('tx', 'a client has no transactions');
    const check = pendingCheck(entry) ?? definitions?.check(rest.name as string, data);
    // If a later job is refused at once, nothing awaits this promise, and its rejection would be unhandled.
    check?.catch(() => {});
    checks.push(check);
    const options = storedJobOptions(defaults, definitions?.options(rest.name as string, opts) ?? opts);
    const json = withField(encodeOptions({ ...rest, opts: options }), 'data', encodeValue('data', data));
    return children ? withList(json, 'children', children) : json;
  }
  function withList(json: string, name: string, entries: readonly Entry[]): string {
    if (!Array.isArray(entries)) throw wrongType(name, 'an array', entries);
    return withField(json, name, `[${Array.from(entries, encode)}]`);
  }
  const body =
    'name' in request
      ? encode(request)
      : withList('{}', ...(Object.entries(request)[0] as [string, Entry[]]));
  await Promise.all(checks);
  return to.call(
    'POST',
    route,
    Object.assign(call, { body, isRepeatable: true, headers: { 'idempotency-key': randomKey() } }),
  );
}

export async function addFlows(root: Resource, flows: readonly FlowJob[], query?: object): Promise<Tree[]> {
  const reply = await add<{ flows: SentJobs[] }>(root, 'flows/bulk', { flows }, { query });
  return Promise.all(reply.flows.map((flow) => treeOf(toJobs(root, flow))));
}

/** `jobs` are a new flow's, level by level, or only the root of a flow that existed. */
async function treeOf(jobs: Job[]): Promise<Tree> {
  const trees = jobs.map((job): Tree => ({ job }));
  let next = 1;
  for (const tree of trees) {
    const { job } = tree;
    if (job.childrenIds.length === 0) continue;
    if (jobs[0].deduplicated) {
      const children = (await job.getDependencies()).filter((child) => child.parentId === job.id);
      tree.children = children.map((child) => ({ job: child }));
      trees.push(...tree.children);
    } else {
      tree.children = job.childrenIds.map(() => trees[next++]);
    }
  }
  return trees[0];
}
