// The checks of audit.mjs that concern leases by hand. Those about leases and outcomes in general apply to them too.

const leasedByHand = (stored) => stored.filter(({ queueName }) => queueName === 'manual');

export const LEASE_CHECKS = {
  *'only the valid lease ends a job by hand, and its holder is told the truth'({ stored, recorded }) {
    for (const job of leasedByHand(stored)) {
      for (const [index, { status }] of job.attemptLogs.entries()) {
        const isAskedFor = (run) => run.lease === index + 1 && run.status === status;
        if (['completed', 'failed'].includes(status) && !recorded('ended', job).some(isAskedFor))
          yield `lease ${index + 1} of ${job.id} ${status}, which its holder never asked for`;
      }
      for (const { lease, status, isAccepted, isRepeat } of recorded('answered', job)) {
        const actual = job.attemptLogs[lease - 1]?.status;
        // A repeat of `fail` or `release` is refused if the call before it took effect. One of `complete` is not.
        const refusable = isRepeat && status !== 'completed' ? ['stalled', status] : ['stalled'];
        if (isAccepted ? actual !== status : !refusable.includes(actual))
          yield `lease ${lease} of ${job.id} is ${actual}, but was ${isAccepted ? 'accepted' : 'refused'} as ${status}`;
      }
    }
  },

  *'a lease that was renewed by hand lasts as long as promised'({ stored, recorded }) {
    for (const job of leasedByHand(stored)) {
      for (const { lease, until } of recorded('renewed', job)) {
        const { status, endedAt } = job.attemptLogs[lease - 1];
        if (status === 'stalled' && endedAt < until)
          yield `${job.id} lost lease ${lease} ${until - endedAt} ms early`;
      }
    }
  },
};
