// Passes web requests to the Admin API's router in Rust (`src/node/admin.rs`), and converts its responses.
import { isUtf8 } from 'node:buffer';
import { connectionOf } from '../api/store-registry.js';
import type { Store } from '../api/stores.js';
import { addon, callAddon } from '../bridge/addon.js';
import { checkFunction, checkObject } from '../bridge/argument-checks.js';
import type { Connection } from '../bridge/connection.js';
import { describe } from '../bridge/describe-error.js';
import { encodeOptions } from '../bridge/encode.js';
import { log } from '../bridge/logging.js';
import { pump } from '../bridge/pump.js';
import { releaseWhenOver } from '../bridge/store-link.js';
import type { Grant } from '../model/admin-options.js';
import { ConveyorError } from '../model/errors.js';
import { plainGrant } from './grants.js';
import { DOUBT_HEADER, USED_UP } from './parsed-body.js';

export interface AdminHandlerOptions {
  /** The path that the handler is mounted at, as the application sees it, such as `'/ops'`. */
  basePath?: string;
  /** Refuses every request that would change something. */
  readOnly?: boolean;
  /** How many event streams may be open at once. Default: 10,000. */
  maxStreams?: number;
  /**
   * Says who has sent a request and what they may do, or gives `null` for a 401. It must not read the body. Without it,
   * every request that reaches the handler may do everything.
   */
  authorize?(request: Request): Grant | null | undefined | PromiseLike<Grant | null | undefined>;
}

interface Head {
  status: number;
  headers: [string, string][];
  /** `null` if the body is a stream, which is read separately. */
  body: string | null;
}

type Login = 'unchecked' | 'refused' | { granted: string };

const TICKET_PREFIX = 'conveyor-ticket.';
const TICKET_HEADER = new RegExp(`^bearer +${TICKET_PREFIX.replace('.', '\\.')}`, 'i');

/** Only these headers are forwarded. The router has no need for the application's cookies or credentials, except a ticket. */
const HEADERS = [
  'origin',
  'sec-fetch-site',
  'x-forwarded-host',
  'last-event-id',
  'idempotency-key',
  'conveyor-client',
];

/**
 * The Admin API and the dashboard as a function, to mount behind the application's own login. It asks for no
 * token, and refuses a request from another site that would change something.
 */
export function adminHandler(
  store: Store,
  options: AdminHandlerOptions = {},
): (request: Request) => Promise<Response> {
  const connection = connectionOf(store);
  const { authorize, ...given } = checkObject('adminHandler options', options);
  if ('authorize' in options) checkFunction('authorize', authorize);
  callAddon(() => addon.checkAdminHandler(encodeOptions(given)));
  let opened: Promise<{ handle: number; mostBytes: number }> | undefined;

  // The router is opened on first use. Reconnecting a store replaces its Rust object, so the router is then opened
  // again.
  const open = async () => {
    const handle = pump.newHandle();
    const assets = JSON.stringify(require('../dashboard.json'));
    const mostBytes = await connection.call<number>('openAdminHandler', { handle, options: given }, assets);
    const close = () => {
      opened = undefined;
      connection.observers.delete(close);
      connection.callNow('closeAdmin', { handle }).catch(() => {});
    };
    connection.observers.add(close);
    return { handle, mostBytes };
  };

  return async (request) => {
    if (typeof request?.headers?.get !== 'function')
      throw new TypeError(
        'adminHandler takes a web Request; for node:http, Express or Fastify wrap it in toNodeHandler',
      );
    let login: Login;
    try {
      login = authorize === undefined ? 'unchecked' : await loginOf(request, authorize);
    } catch (error) {
      log(connection.logger, 'error', `authorize failed: ${describe(error).message}`, error);
      return problem(500, 'internal', "The application's authorize failed; its log has the cause");
    }
    try {
      opened ??= open();
      const { handle, mostBytes } = await opened.catch((error: unknown) => {
        opened = undefined;
        throw error;
      });
      const doubt = request.bodyUsed ? USED_UP : request.headers.get(DOUBT_HEADER);
      if (doubt !== null) {
        // The original body is unavailable or unreliable, so invalid JSON is sent in its place. Routes that read a body
        // then answer 400, and all other routes still work.
        const response = await answer(connection, { handle, login }, request, 'not JSON');
        return response.status === 400 ? doubtfulBody(doubt) : response;
      }
      const body = await readBody(request, mostBytes);
      if (body.length <= mostBytes && !isUtf8(body))
        return problem(400, 'invalid_argument', 'Invalid body: it is not UTF-8');
      return await answer(connection, { handle, login }, request, body.toString());
    } catch (error) {
      if (!(error instanceof ConveyorError)) throw error;
      return problem(503, error.code, error.message);
    }
  };
}

/** The holder of a ticket need not be a user of the application, so the router alone judges such a request. */
async function loginOf(
  request: Request,
  authorize: NonNullable<AdminHandlerOptions['authorize']>,
): Promise<Login> {
  const hasTicket =
    TICKET_HEADER.test(request.headers.get('authorization') ?? '') ||
    new URL(request.url).searchParams.get('ticket')?.startsWith(TICKET_PREFIX);
  const grant = hasTicket ? null : await authorize(request);
  if (grant === null || grant === undefined) return 'refused';
  const granted = encodeOptions(plainGrant(checkObject('result of authorize', grant)));
  callAddon(() => addon.checkGrant(granted));
  return { granted };
}

function problem(status: number, code: string, message: string): Response {
  return Response.json({ code, message }, { status, headers: { 'cache-control': 'no-store' } });
}

function doubtfulBody(cause: string): Response {
  const fix =
    'Mount adminHandler ahead of the parser, or send the JSON as a type that it skips, such as text/plain';
  return problem(400, 'invalid_argument', `Invalid body: a body parser had it first, and ${cause}. ${fix}`);
}

/** Stops reading just past the size limit, which is enough for the router to reject the body as too large. */
async function readBody(request: Request, mostBytes: number): Promise<Buffer> {
  const pieces: Uint8Array[] = [];
  let bytes = 0;
  for await (const piece of request.body ?? []) {
    pieces.push(piece);
    bytes += piece.length;
    if (bytes > mostBytes) break;
  }
  return Buffer.concat(pieces);
}

async function answer(
  connection: Connection,
  { handle, login }: { handle: number; login: Login },
  request: Request,
  body: string,
): Promise<Response> {
  const [url, stream] = [new URL(request.url), pump.newHandle()];
  const sent = [...request.headers].filter(
    ([name, value]) => HEADERS.includes(name) || (name === 'authorization' && TICKET_HEADER.test(value)),
  );
  const headers = [...sent, ['host', request.headers.get('host') ?? url.host]];
  const args = {
    handle,
    stream,
    request: { method: request.method, target: url.pathname + url.search, headers, login },
  };
  // A claim must not take jobs for a client that has left. A stream is closed through its body instead.
  const head = await (request.method === 'POST'
    ? connection.callUntil<Head>(request.signal, stream, 'answerAdmin', args, body)
    : connection.call<Head>('answerAdmin', args, body));
  return new Response(
    head.body === null ? streamOf(connection, stream, request.signal) : head.body || null,
    head,
  );
}

function streamOf(connection: Connection, stream: number, signal: AbortSignal): ReadableStream<Uint8Array> {
  const close = releaseWhenOver(connection, signal, () => pump.bridge.closeBody(stream));
  let isCancelled = false;
  return new ReadableStream(
    {
      async pull(controller) {
        const piece = await connection.callNow<string | null>('nextBody', { stream });
        if (isCancelled) return;
        if (piece !== null) return controller.enqueue(Buffer.from(piece));
        close();
        controller.close();
      },
      cancel() {
        isCancelled = true;
        close();
      },
    },
    { highWaterMark: 0 },
  );
}
