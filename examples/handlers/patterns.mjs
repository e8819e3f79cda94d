// Runs in a child process. A regular expression cannot look at a signal, and some never finish.
export default {
  match: (job) => new RegExp(job.data.pattern).test(job.data.text),
};
