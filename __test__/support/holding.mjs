/**
 * Enters a lock and stays inside, so that a test need not guess how long to hold it. `lock` is given the
 * callback to run; the result is a function that leaves and settles as `lock` did.
 */
export async function holding(lock) {
  let leave, finished;
  await new Promise((entered, failed) => {
    finished = lock(() => new Promise((resolve) => entered((leave = resolve))));
    finished.catch(failed);
  });
  return () => (leave(), finished);
}
