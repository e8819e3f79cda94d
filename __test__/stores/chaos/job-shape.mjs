// The form of a job in the plan.

/** What is not named here goes into the job's data, which tells the handler what to do. */
export const jobOf = (id, name, { queueName = 'plain', ms = 0, failures = 0, opts, children, ...more }) => ({
  name,
  queueName,
  data: { ms, failures, ...more },
  opts: { ...opts, jobId: id },
  ...(children && { children }),
});

export const flatten = (job) => [job, ...(job.children ?? []).flatMap(flatten)];

export const addressOf = ({ queueName, opts }) => ({ queueName, id: opts.jobId });

/** What a job returns under a lease. A job of a graph also gives its id, so that no result can pass for another job's. */
export const resultOf = ({ id, data }, lease) => (data.needs ? `${id} under ${lease}` : lease);
