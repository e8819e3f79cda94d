// The peers that have durable steps. Both want a workflow defined before they start, so its body is filled in later.

export async function openworkflow({ store, file, url }) {
  const { OpenWorkflow } = await import('openworkflow');
  const backend =
    store === 'sqlite'
      ? await (await import('openworkflow/sqlite')).BackendSqlite.connect(file)
      : await (await import('openworkflow/postgres')).BackendPostgres.connect(url);
  const client = new OpenWorkflow({ backend });
  let body;
  const workflow = client.defineWorkflow({ name: 'job' }, ({ input, step }) =>
    body(input, (name, run) => step.run({ name }, run)),
  );
  return {
    addRun: (data) => workflow.run(data),
    async workSteps(concurrency, handle) {
      body = handle;
      const worker = client.newWorker({ concurrency });
      await worker.start();
      return () => worker.stop();
    },
  };
}

export async function dbos({ url }) {
  const { DBOS } = await import('@dbos-inc/dbos-sdk');
  const step = (name, run) => DBOS.runStep(run, { name });
  async function write(chunks) {
    for (const chunk of chunks) await DBOS.writeStream('out', chunk);
    await DBOS.closeStream('out');
  }
  let body;
  const steps = DBOS.registerWorkflow((data) => body(data, step), { name: 'steps' });
  const writer = DBOS.registerWorkflow((chunks) => step('write', () => write(chunks)), { name: 'writer' });
  DBOS.setConfig({ name: 'bench', systemDatabaseUrl: url, logLevel: 'error' });
  await DBOS.launch();
  const runs = [];
  return {
    // Its runs wait until their queue is registered.
    addRun: async (data) => runs.push(await DBOS.startWorkflow(steps, { queueName: 'bench' })(data)),
    async workSteps(concurrency, handle) {
      body = handle;
      await DBOS.registerQueue('bench', { workerConcurrency: concurrency, minPollingIntervalMs: 10 });
      return () => runs.at(-1).getResult({ pollingIntervalMs: 10 });
    },
    async *stream(chunks) {
      const { workflowID } = await DBOS.startWorkflow(writer)(chunks);
      yield* DBOS.readStream(workflowID, 'out');
    },
  };
}
