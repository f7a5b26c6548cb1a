// Runs two instances of server.mjs on one port, and replaces one that dies.
import cluster from 'node:cluster';
import { fileURLToPath } from 'node:url';
import { modelName } from './model.mjs';

cluster.setupPrimary({ exec: fileURLToPath(new URL('server.mjs', import.meta.url)) });

function startInstance() {
  const instance = cluster.fork();
  let hasListened = false;
  instance.once('listening', ({ port }) => {
    hasListened = true;
    console.log(`Instance ${instance.process.pid} serves http://127.0.0.1:${port}/ with ${modelName}`);
  });
  instance.once('exit', () => {
    // One that could not start would fail again.
    if (!hasListened) process.exit(1);
    startInstance();
  });
}

startInstance();
startInstance();
