// A second process on a trial's store. It makes the write that it is asked for, then answers.
import { joinTrial } from './children.mjs';
import { finishTask, NEXT } from './common-workloads.mjs';
import { openThread } from './stores.mjs';

const trial = await joinTrial();
const writes = {
  finishTask: () => finishTask(new trial.api.StoreTaskSource(trial.store, 'key'), 'other'),
  record: () => openThread(trial).record(NEXT),
};

process.on('message', (name) => writes[name]().then(() => process.send('done')));
process.send('ready');
