import { Session } from 'prism-harness-native';

/** The same session in every process, with `store` in both slots, but for `changes`. */
export function sessionOn(store, changes = {}) {
  const address = { participant: { type: 'Guest', id: 7 }, scope: 'support' };
  return new Session({ ...address, ephemeral: store, durable: store, ...changes });
}
