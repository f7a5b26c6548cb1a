// Reports the longest gap between turns of the event loop during each append. It is not the process
// that seeded the thread, whose garbage would be collected meanwhile.
import assert from 'node:assert/strict';
import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import { joinTrial } from './children.mjs';
import { NEXT } from './common-workloads.mjs';
import { openThread } from './stores.mjs';

const APPENDS = 10;

async function longestStall(work) {
  let [longest, last] = [0, performance.now()];
  const progress = { isDone: false };
  const finished = work().finally(() => (progress.isDone = true));
  while (!progress.isDone) {
    await nextTurn();
    const now = performance.now();
    [longest, last] = [Math.max(longest, now - last), now];
  }
  await finished;
  return longest;
}

const trial = await joinTrial();
const thread = openThread(trial);
const append = () => thread.record(NEXT);
// The same watch over nothing shows what the machine itself adds.
const idle = () => pause(10);

await longestStall(idle);
const stalls = { first: [await longestStall(append)], later: [], idle: [] };
for (let done = 1; done < APPENDS; done++) {
  stalls.later.push(await longestStall(append));
  stalls.idle.push(await longestStall(idle));
}
assert.equal(await thread.count(), trial.length + APPENDS);
process.send(stalls);
