// Other processes on a trial's store.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { openStore } from './stores.mjs';

/** Starts one of the scripts in probes/. The child ends with the trial. */
export function startChild({ module, options, directory, prefix, defer }, script, details) {
  const child = fork(new URL(`../probes/${script}`, import.meta.url), [
    JSON.stringify({ module, options, directory, prefix, ...details }),
  ]);
  const exited = once(child, 'exit');
  defer(() => {
    child.kill();
    return exited;
  });
  return child;
}

/** The child's next message. */
export function hear(child) {
  return new Promise((resolve, reject) => {
    const fail = () => reject(new Error(`${child.spawnargs.at(-2)} ended without answering`));
    child.once('disconnect', fail).once('message', (answer) => {
      child.off('disconnect', fail);
      resolve(answer);
    });
  });
}

/** In the child: the `api`, the `store` and the details that it was started with. */
export async function joinTrial() {
  const given = JSON.parse(process.argv[2]);
  return { ...given, ...(await openStore(given)) };
}

/** A URL of the same server on loopback, with each round trip that much longer. It lasts as long as this process. */
export async function distantUrl(url, roundTripMillis) {
  const distant = new URL(url);
  const proxy = fork(new URL('../probes/latency-proxy.mjs', import.meta.url), [distant.port, roundTripMillis]);
  distant.port = await hear(proxy);
  proxy.unref();
  proxy.channel.unref();
  return distant.href;
}
