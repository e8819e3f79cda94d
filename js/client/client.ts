import type * as Core from '../index.js';
import { invalid } from '../model/checks.js';
import { Definitions } from '../model/definitions.js';
import { addFlows } from './adding.js';
import type { ClientOptions } from './options.js';
import { Queue } from './queue.js';
import { Resource } from './resource.js';
import { Transport } from './transport.js';
import type { ClientFlows, ClientQueue, ClientQueueOptions, TypedClientQueue } from './types.js';
import { refuseOptions } from './values.js';

/** A store, reached through the HTTP API of `conveyor serve`, `serveAdmin` or `adminHandler`. */
export class Client {
  /** Adds trees of jobs, as a `FlowProducer` does. */
  readonly flows: ClientFlows;
  readonly #transport: Transport;

  constructor(options: ClientOptions) {
    const {
      url,
      token,
      headers: _headers,
      fetch: _fetch,
      timeout: _timeout,
      maxRetries: _maxRetries,
      ...rest
    } = options;
    refuseOptions(rest);
    // `fetch` would refuse a login in the URL, and `Headers` such a token, but with errors that show them.
    if (!/^(https?:\/)?\/[^@]*$/.test(`${url}`)) throw invalid('url', 'expected an HTTP URL with no login');
    if (/[^!-~]/.test(token ?? '')) throw invalid('token', 'expected ASCII with no spaces');
    this.#transport = new Transport(options);
    const addBulk = (flows: Core.FlowJob[], more?: object) =>
      addFlows(new Resource(this.#transport, []), flows, more);
    this.flows = {
      addBulk,
      add: async (flow: Core.FlowJob, more?: object) => (await addBulk([flow], more))[0],
    } as object as ClientFlows;
  }

  /** With a definition, the queue checks its jobs' data and applies their options. */
  queue<D>(definition: Core.QueueDefinition<D>, options?: ClientQueueOptions): TypedClientQueue<D>;
  queue<T = unknown, R = unknown>(name: string, options?: ClientQueueOptions): ClientQueue<T, R>;
  queue(
    given: string | Core.QueueDefinition<Core.JobDefinitions>,
    { defaultJobOptions, ...rest }: ClientQueueOptions = {},
  ): ClientQueue {
    refuseOptions(rest);
    const { name = given, jobs } = Object(given);
    const queue = new Resource(this.#transport, ['queues', name], jobs && new Definitions(name, jobs));
    return new Queue(queue, name, defaultJobOptions);
  }

  /** Ends the client's streams. Its calls in flight, and later ones, reject with the code `closed`. */
  close(): void {
    this.#transport.close();
  }
}
