// What the workloads store. Lists and threads are seeded with `put`, which every contender has.
const WORDS = 'the order was shipped on Monday and "tracking" shows a delay near the depot so please check again'.split(
  ' ',
);
const OTHER_WORDS = 'заказ отправлен 注文は月曜日に発送されました déjà vu 🚚 παραγγελία'.split(' ');

/** A message of about 1 KB. */
export function message(number, words = WORDS) {
  let content = '';
  for (let word = number; Buffer.byteLength(content) < 1000; word += 7) content += `${words[word % words.length]} `;
  return { type: number % 2 ? 'user' : 'assistant', content };
}

export function threadPayload(length, { ascii = true } = {}) {
  const entry = (_, index) => ({
    position: index + 1,
    message: message(index, ascii ? WORDS : OTHER_WORDS),
    run_id: 'run-1',
    recorded_at: '2027-01-01T00:00:00.000Z',
  });
  return { messages: Array.from({ length }, entry) };
}

export const instruction = (number) => `Summarise support ticket ${number} and draft a reply`;

export function tasksPayload(length, { done = 0 } = {}) {
  const task = (_, index) => ({
    claimed_by: null,
    claimed_until: null,
    id: `t-${index + 1}`,
    instruction: instruction(index),
    state: index < done ? 'done' : 'todo',
  });
  return { tasks: Array.from({ length }, task), next_id: length + 1 };
}

export const SMALL_VALUE = {
  mode: 'plan',
  model: 'a-model',
  provider: 'a-provider',
  run: { id: 'run-1', status: 'running' },
};

/** The least that a user's own store does: it keeps text, and its lock is free. */
export function userWrittenStore() {
  const values = new Map();
  return {
    durability: () => 'durable',
    get: async (key) => JSON.parse(values.get(key) ?? 'null'),
    put: async (key, payload) => void values.set(key, JSON.stringify(payload)),
    forget: async (key) => void values.delete(key),
    withLock: async (_key, callback) => callback(),
  };
}
