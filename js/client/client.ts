import type * as Core from '../index.js';
import { invalid } from '../model/checks.js';
import { Definitions } from '../model/definitions.js';
import { addFlows } from './adding.js';
import type { ClientOptions } from './options.js';
import { Queue } from './queue.js';
import { Resource } from './resource.js';
import { Transport } from './transport.js';
import type { ClientFlows, ClientQueue, ClientQueueOptions, TypedClientQueue } from './types.js';

/** A store, reached through the HTTP API of `conveyor serve`, `serveAdmin` or `adminHandler`. */
export class Client {
  /** Adds trees of jobs, as a `FlowProducer` does. */
  readonly flows: ClientFlows;
  readonly #transport: Transport;

  constructor(options: ClientOptions) {
    if (!/^(https?:\/)?\//i.test(`${options?.url}`)) throw invalid('url', 'expected an HTTP URL');
    // `Headers` would refuse such a token too, but with an error that shows it.
    if (/[^!-~]/.test(options.token ?? '')) throw invalid('token', 'it must be printable ASCII');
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
    options?: ClientQueueOptions,
  ): ClientQueue {
    const { name = given, jobs } = Object(given);
    const queue = new Resource(this.#transport, ['queues', name], jobs && new Definitions(name, jobs));
    return new Queue(queue, name, options?.defaultJobOptions);
  }

  /** Ends the client's streams. Its calls in flight, and later ones, reject with the code `closed`. */
  close(): void {
    this.#transport.close();
  }
}
