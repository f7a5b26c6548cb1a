import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import { latencyProxy } from './latency.mjs';

const atPort = (database, port) => ({ ...database, port, url: database.url.replace(`:${database.port}`, `:${port}`) });

/** The same database, a round trip of this many milliseconds away. */
export async function farFrom(database, roundTripMillis) {
  const { port, close } = await latencyProxy(database.port, roundTripMillis);
  onTestFinished(close);
  return atPort(database, port);
}

/** One client's connection through the proxy. */
class Relay {
  /** While it is set, what the client sends gathers here, and the server hears nothing, not even a close. */
  stalled = null;
  swallowsAnswers = false;
  #wasAnswered = true;

  constructor(proxy, client) {
    this.proxy = proxy;
    this.client = client.on('error', () => this.#onClientGone()).on('close', () => this.#onClientGone());
    this.server = connect({ host: '127.0.0.1', port: proxy.upstreamPort, noDelay: true });
    this.server.on('error', () => this.cut()).on('end', () => this.stalled ?? client.end());
    client.on('data', (bytes) => this.#onRequest(bytes));
    this.server.on('data', (bytes) => this.#onAnswer(bytes));
  }

  cut() {
    this.client.destroy();
    this.server.destroy();
    this.proxy.relays.delete(this);
  }

  /** Sends what was stalled, and waits until the server has dealt with it. */
  async deliver() {
    if (this.server.destroyed) return;
    this.server.end(Buffer.concat(this.stalled));
    await once(this.server, 'close');
  }

  #onClientGone() {
    if (!this.stalled) this.cut();
  }

  async #onRequest(bytes) {
    const { proxy } = this;
    if (proxy.isSilent) return;
    if (this.#wasAnswered) proxy.roundTrips += 1;
    this.#wasAnswered = false;
    proxy.sent.push(bytes);
    if (proxy.cue && !this.stalled && bytes.includes(proxy.cue.text)) {
      const { act } = proxy.cue;
      proxy.cue = null;
      const acting = act(this);
      if (acting instanceof Promise) await acting;
    }
    if (this.stalled) this.stalled.push(bytes);
    else if (!this.server.destroyed) this.server.write(bytes);
  }

  #onAnswer(bytes) {
    const { proxy } = this;
    // A half-close, so that the server still finishes the statements that it has been sent.
    if (this.swallowsAnswers) this.server.end();
    if (this.swallowsAnswers || this.stalled || proxy.isSilent) return;
    this.#wasAnswered = true;
    this.client.write(bytes);
    proxy.bytesUntilCut -= bytes.length;
    if (proxy.bytesUntilCut < 0) {
      proxy.bytesUntilCut = Infinity;
      proxy.cuts += 1;
      this.server.destroy();
      this.client.end();
    }
  }
}

class Proxy {
  relays = new Set();
  cue = null;
  bytesUntilCut = Infinity;
  connections = 0;
  roundTrips = 0;
  cuts = 0;
  sent = [];
  /** While true, nothing passes and nothing closes, as when a host drops off the network. */
  isSilent = false;
  /** While true, new connections are closed at once. */
  isRefusing = false;

  /** Where new connections go. */
  constructor(upstreamPort) {
    this.upstreamPort = upstreamPort;
  }

  /** Breaks the next connection that sends `text`, before the server sees it. */
  cutBefore = (text) => this.#cutOn(text, (relay) => relay.cut());

  /** The same, but the server acts on it and only its answer is lost. */
  cutAfter = (text) => this.#cutOn(text, (relay) => (relay.swallowsAnswers = true));

  /** Breaks a connection once the server has sent this many more bytes. */
  cutAnswerAt = (bytes) => void (this.bytesUntilCut = bytes);

  /** Delays the next request that holds `text` until `act` has finished. */
  holdUp = (text, act) => void (this.cue = { text, act });

  /** Stalls the next request that holds `text`, however long its client waits. Resolves to its relay. */
  stall = (text) =>
    new Promise((resolve) => {
      this.holdUp(text, (relay) => {
        relay.stalled = [];
        resolve(relay);
      });
    });

  /** The open connections go silent for good, as when a firewall forgets them. New ones work. */
  silenceOpenConnections = () => this.relays.forEach((relay) => (relay.stalled ??= []));

  cutAll = () => this.relays.forEach((relay) => relay.cut());

  openConnections = () => this.relays.size;

  #cutOn(text, cut) {
    this.holdUp(text, (relay) => {
      this.cuts += 1;
      cut(relay);
    });
  }
}

/**
 * A TCP relay in front of a test's database, which counts round trips and breaks connections on cue.
 * `proxy.database` is the same database, reached through it.
 */
export async function proxyTo(database) {
  const proxy = new Proxy(database.port);
  const listener = createServer({ noDelay: true }, (client) => {
    if (proxy.isRefusing) return void client.destroy();
    proxy.connections += 1;
    proxy.relays.add(new Relay(proxy, client));
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  proxy.database = atPort(database, listener.address().port);
  onTestFinished(() => {
    proxy.cutAll();
    listener.close();
  });
  return proxy;
}

/**
 * A waiter sets up its listening connection in the background, and a pipeline can be split in transit. Both add
 * round trips and neither lasts, so this takes the quietest of a few spans.
 */
export async function expectOneQueryASecondAtMost(proxy) {
  await sleep(1200);
  let excess = Infinity;
  for (let span = 0; span < 4 && excess > 0; span += 1) {
    const [before, began] = [proxy.roundTrips, performance.now()];
    // A timer can be early or late, so one of whole seconds would leave the allowance to chance.
    await sleep(2900);
    excess = proxy.roundTrips - before - Math.ceil((performance.now() - began) / 1000);
  }
  expect(excess, `queries beyond one a second on ${proxy.database.kind}`).toBeLessThanOrEqual(0);
}
