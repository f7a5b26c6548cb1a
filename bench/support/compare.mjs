// Times workloads and prints their ratios. A workload has:
//   name, variants   its label, and the stores to run it on (see stores.mjs)
//   prepare(trial)   untimed; returns the step that is timed (see trial.mjs)
//   steps, warmUp    how many steps are timed, after one that is not unless warmUp is false
//   batch            how many operations a step holds, if more than one
//   alone            true if the peer has no such operation
//   reference        { name, prepare }: what to compare with on each store, in place of the peer
import { interleave, median, timeStep } from './measure.mjs';
import { USER } from './stores.mjs';
import { printRow } from './table.mjs';
import { OURS } from './trial.mjs';

export async function compare(workloads, settings) {
  for (const workload of workloads.filter(({ name }) => name.includes(settings.only))) {
    await (workload.reference ? againstReference : againstPeer)(workload, settings);
  }
}

const onEachStore = (workload) =>
  Object.values(workload.variants).map((options) => ({ workload, module: OURS, options }));

const sampleTimes = (contenders, { rounds, parent }) =>
  interleave(contenders, rounds, ({ workload, ...site }) => timeStep(workload, site, parent));

/** The ratio of the medians, and the lowest and highest ratio in any one round. */
function timesFaster(ours, theirs) {
  const ratios = theirs.map((time, round) => time / ours[round]);
  return { 'Times faster': median(theirs) / median(ours), Lowest: Math.min(...ratios), Highest: Math.max(...ratios) };
}

async function againstPeer(workload, settings) {
  const ours = onEachStore(workload);
  // The peer runs on its own file store, unless the store is the user's.
  const options = workload.variants === USER ? ours[0].options : undefined;
  const peers = settings.peer && !workload.alone ? [{ workload, module: settings.peer, options }] : [];
  const times = await sampleTimes([...ours, ...peers], settings);
  const theirs = times[ours.length] ?? [];
  Object.keys(workload.variants).forEach((variant, index) =>
    printRow(
      { Workload: workload.name, Store: variant },
      { 'Ours (µs)': median(times[index]), 'Peer (µs)': median(theirs), ...timesFaster(times[index], theirs) },
    ),
  );
}

async function againstReference(workload, settings) {
  const { name, prepare } = workload.reference;
  const ours = onEachStore(workload);
  const times = await sampleTimes([...ours, ...onEachStore({ ...workload, prepare })], settings);
  Object.keys(workload.variants).forEach((variant, index) => {
    const [own, theirs] = [times[index], times[ours.length + index]];
    printRow(
      { Workload: workload.name, Store: variant, Against: name },
      {
        'Ours (µs)': median(own),
        'Theirs (µs)': median(theirs),
        ...timesFaster(own, theirs),
        'Cost ratio': median(own) / median(theirs),
      },
    );
  });
}
