import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

/**
 * A TCP relay in front of a test's database, which counts round trips and breaks connections on cue.
 * `proxy.database` is the same database, reached through it.
 */
export async function proxyTo(database) {
  const sockets = new Set();
  let cue = null;
  let bytesUntilCut = Infinity;

  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: '127.0.0.1', port: database.port, noDelay: true });
    const cut = () => [client, server].forEach((socket) => (socket.destroy(), sockets.delete(socket)));
    let answered = true;
    let swallowsAnswer = false;
    proxy.connections += 1;
    for (const socket of [client, server]) sockets.add(socket.on('error', cut));
    client.on('close', cut);
    server.on('end', () => client.end());

    client.on('data', async (bytes) => {
      if (proxy.isSilent) return;
      if (answered) proxy.roundTrips += 1;
      answered = false;
      proxy.sent.push(bytes);
      if (cue && bytes.includes(cue.text)) {
        const { act } = cue;
        cue = null;
        await act({ cut, swallowAnswer: () => (swallowsAnswer = true) });
      }
      if (!server.destroyed) server.write(bytes);
    });
    server.on('data', (bytes) => {
      // A half-close, so that the server still finishes the statements that it has been sent.
      if (swallowsAnswer) server.end();
      if (swallowsAnswer || proxy.isSilent) return;
      answered = true;
      client.write(bytes);
      if ((bytesUntilCut -= bytes.length) < 0) {
        [bytesUntilCut, proxy.cuts] = [Infinity, proxy.cuts + 1];
        server.destroy();
        client.end();
      }
    });
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');

  const { port } = listener.address();
  const proxy = {
    database: { ...database, port, url: database.url.replace(`:${database.port}`, `:${port}`) },
    connections: 0,
    roundTrips: 0,
    cuts: 0,
    sent: [],
    /** While true, nothing passes and nothing closes, as when a host drops off the network. */
    isSilent: false,
    /** Breaks the next connection that sends `text`, before the server sees it. */
    cutBefore: (text) => void (cue = { text, act: ({ cut }) => ((proxy.cuts += 1), cut()) }),
    /** The same, but the server acts on it and only its answer is lost. */
    cutAfter: (text) => void (cue = { text, act: ({ swallowAnswer }) => ((proxy.cuts += 1), swallowAnswer()) }),
    /** Breaks a connection once the server has sent this many more bytes. */
    cutAnswerAt: (bytes) => void (bytesUntilCut = bytes),
    /** Delays the next request that holds `text` until `act` has finished. */
    holdUp: (text, act) => void (cue = { text, act }),
    cutAll: () => sockets.forEach((socket) => socket.destroy()),
    openConnections: () => sockets.size / 2,
  };
  onTestFinished(() => (proxy.cutAll(), void listener.close()));
  return proxy;
}
