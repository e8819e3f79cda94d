import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** A TCP proxy in front of the loopback server at `target`. Its `url` is `target` with another port. `onData` gets all that passes. */
export async function startProxy(target, { onData } = {}) {
  const url = new URL(target);
  let targetPort = Number(url.port);
  const sockets = new Set();
  /** For each client that is connected, what makes the proxy forget it. */
  const routes = new Map();
  let mode = 'open';
  let accepted = 0;
  let doomed;
  let onLoss;
  let silencing;
  let holding;

  function track(socket) {
    sockets.add(socket);
    // A reset is followed by 'close', which is all that matters here.
    return socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  }

  function forward(from, to) {
    if (onData) from.on('data', onData);
    from.on('data', (chunk) => mode === 'open' && to.write(chunk)).on('close', () => to.end());
  }

  const server = createServer({ noDelay: true }, (client) => {
    accepted++;
    track(client);
    if (mode === 'down') return client.destroy();
    const upstream = track(connect({ port: targetPort, host: '127.0.0.1', noDelay: true }));
    client.on('data', (chunk) => {
      if (silencing?.test(chunk.toString('latin1'))) mode = 'silent';
      if (holding?.pattern.test(chunk.toString('latin1'))) {
        upstream.pause();
        holding.action().finally(() => upstream.resume());
        holding = undefined;
      }
      if (!doomed?.test(chunk.toString('latin1'))) return;
      doomed = undefined;
      onLoss();
      upstream.removeAllListeners('data').once('data', () => client.destroy());
    });
    forward(client, upstream);
    forward(upstream, client);
    client.on('close', () => routes.delete(client));
    routes.set(client, (resets) => {
      for (const socket of [client, upstream]) socket.removeAllListeners('data').resume();
      if (resets) client.once('data', () => client.resetAndDestroy());
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  url.port = server.address().port;

  function cut(next = 'open') {
    mode = next;
    for (const socket of sockets) socket.destroy();
  }

  return {
    url: url.href,
    /** How many connections have been attempted. */
    accepted: () => accepted,
    /** How many clients are connected. */
    open: () => routes.size,
    /** Forgets every connection and tells neither end, as a NAT does. What a client sends on one is lost, or is met by a reset. */
    forget({ resets }) {
      for (const forget of routes.values()) forget(resets);
    },
    /** Breaks every connection, and lets new ones through. */
    cut: () => cut(),
    /** Breaks every connection, and every new one until `cut()`. */
    down: () => cut('down'),
    /** Sends new connections to another server, as a name that has moved does. The old ones stay until `cut()`. */
    retarget(next) {
      targetPort = Number(new URL(next).port);
    },
    /** Lets the next request that matches reach the server, and breaks its connection in place of the reply. Resolves when one has come. */
    loseReplyTo(pattern) {
      doomed = pattern;
      return new Promise((resolve) => {
        onLoss = resolve;
      });
    },
    /** Keeps connections open but swallows their bytes until `cut()`, as a dead network does. */
    silence() {
      mode = 'silent';
    },
    /** As `silence()`, from the first request that matches. */
    silenceAt(pattern) {
      silencing = pattern;
    },
    /** Keeps back the reply to the next request that matches, until `action` has ended. */
    holdAt(pattern, action) {
      holding = { pattern, action };
    },
    close() {
      server.close();
      cut('down');
    },
  };
}
