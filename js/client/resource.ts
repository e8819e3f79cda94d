// A path of the HTTP API, and the calls to the routes below it.

import type { Definitions } from '../model/definitions.js';
import { ConveyorError } from '../model/errors.js';
import type { Call, ServerEvent, Transport } from './transport.js';

export class Resource {
  /** Set below a queue that has a definition. */
  declare readonly definitions: Definitions | undefined;
  declare readonly segments: string[];
  readonly #transport: Transport;
  readonly #seq: number | undefined;

  constructor(transport: Transport, path: string[], definitions?: Definitions, seq?: number) {
    this.#transport = transport;
    this.segments = path;
    this.definitions = definitions;
    this.#seq = seq;
  }

  at(...names: string[]): Resource {
    return new Resource(this.#transport, [...this.segments, ...names]);
  }

  /** A job that has a `seq` is that one job, even once another job has taken its id. */
  job(queue: string, id: string, seq?: number): Resource {
    return new Resource(this.#transport, ['queues', queue, 'jobs', id], this.definitions, seq);
  }

  /** `route` is the constant rest of the path. The reply of a route with no content is empty text. */
  async call<Reply>(method: string, route: string, call: Call = {}): Promise<Reply> {
    const text = await this.#transport.text(method, this.#pathTo(route, call), call);
    try {
      return text && JSON.parse(text);
    } catch {
      throw new ConveyorError('The reply is not JSON', 'bad_reply');
    }
  }

  get<Reply>(route: string, query?: object): Promise<Reply> {
    return this.call('GET', route, { query });
  }

  post<Reply>(route: string, query?: object, body?: string, isRepeatable?: boolean): Promise<Reply> {
    return this.call('POST', route, { query, body, isRepeatable });
  }

  events(route: string, call: Call, lastId?: string): AsyncGenerator<ServerEvent, void> {
    return this.#transport.events(this.#pathTo(route, call), call, lastId);
  }

  #pathTo(route: string, call: Call): string[] {
    call.seq = this.#seq;
    return this.segments.concat(route ? route.split('/') : []);
  }
}
