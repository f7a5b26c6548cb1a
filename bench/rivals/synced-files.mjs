// A peer that syncs, for `--peer`: what a user would write on proper-lockfile and write-file-atomic. It has only what
// the `stores` suite calls. write-file-atomic syncs the file but not its directory, which we also sync.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { installRivals } from '../support/install-rivals.mjs';

installRivals();
const { default: lockfile } = await import('proper-lockfile');
const { default: writeFileAtomic } = await import('write-file-atomic');

/** The library's default is not to wait at all. These pauses are as short as its retries allow. */
const LOCK_OPTIONS = { realpath: false, retries: { retries: 5000, minTimeout: 1, maxTimeout: 10, randomize: true } };

export class FileSessionStore {
  #directory;

  constructor(directory) {
    this.#directory = directory;
  }

  async get(key) {
    try {
      return JSON.parse(await readFile(this.#path(key), 'utf8'));
    } catch (error) {
      if (error.code === 'ENOENT') return null;
      throw error;
    }
  }

  put(key, payload) {
    return writeFileAtomic(this.#path(key), JSON.stringify(payload));
  }

  async withLock(key, callback) {
    const release = await lockfile.lock(this.#path(key), LOCK_OPTIONS);
    try {
      return await callback();
    } finally {
      await release();
    }
  }

  #path(key) {
    return join(this.#directory, `${encodeURIComponent(key)}.json`);
  }
}

/** A list that is one member of the value under a key. */
function storedList(store, key, member) {
  const read = async () => (await store.get(key))?.[member] ?? [];
  const edit = (change) =>
    store.withLock(key, async () => {
      const items = await read();
      const answer = change(items);
      if (answer !== null) await store.put(key, { [member]: items });
      return answer;
    });
  return { read, edit };
}

const isClaimable = (task) =>
  task.state === 'todo' || (task.state === 'claimed' && task.claimed_until <= Date.now() / 1000);

export class StoreTaskSource {
  #list;

  constructor(store, key) {
    this.#list = storedList(store, key, 'tasks');
  }

  async add(instruction) {
    return (await this.addMany([instruction]))[0];
  }

  addMany(instructions) {
    return this.#list.edit((tasks) =>
      instructions.map((instruction) => {
        tasks.push({ claimed_by: null, claimed_until: null, id: `t-${tasks.length + 1}`, instruction, state: 'todo' });
        return tasks.at(-1);
      }),
    );
  }

  claim(worker) {
    return this.#list.edit((tasks) => {
      const task = tasks.find(isClaimable);
      const lease = { state: 'claimed', claimed_by: worker, claimed_until: Math.ceil(Date.now() / 1000) + 300 };
      return task ? Object.assign(task, lease) : null;
    });
  }

  release({ id }, worker, state) {
    return this.#list.edit((tasks) => {
      const task = tasks.find((one) => one.id === id && one.claimed_by === worker);
      return Object.assign(task, { state, claimed_by: null, claimed_until: null });
    });
  }

  async pending() {
    return (await this.#list.read()).filter(isClaimable).length;
  }
}

export class Thread {
  #list;

  constructor(store, key) {
    this.#list = storedList(store, key, 'messages');
  }

  record(messages, runId = null) {
    return this.#list.edit((entries) => {
      for (const message of messages) {
        entries.push({ position: entries.length + 1, message, run_id: runId, recorded_at: new Date().toISOString() });
      }
    });
  }

  messages() {
    return this.#list.read();
  }

  async count() {
    return (await this.#list.read()).length;
  }
}
