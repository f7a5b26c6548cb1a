import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';

/**
 * The median microseconds of one step, for each contender. Contenders take turns, in an order that
 * rotates, so that a slow spell of the machine falls on all of them.
 */
export async function measure(workload, contenders, { rounds, parent }) {
  const samples = contenders.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < contenders.length; turn++) {
      const index = (round + turn) % contenders.length;
      samples[index].push(await timeOnce(workload, contenders[index], parent));
    }
  }
  return samples.map((times) => times.toSorted((a, b) => a - b)[times.length >> 1]);
}

async function timeOnce({ prepare, steps, warmUp = true }, { module, options }, parent) {
  const directory = mkdtempSync(join(parent, 'prism-bench-'));
  const api = await import(module);
  const store = new api.FileSessionStore(directory, options);
  try {
    const step = await prepare({ api, module, options, directory, store });
    if (warmUp) await step();
    const start = performance.now();
    for (let done = 0; done < steps; done++) await step();
    return ((performance.now() - start) * 1000) / steps;
  } finally {
    await store.close?.();
    rmSync(directory, { recursive: true });
  }
}
