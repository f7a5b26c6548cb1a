// seed-sessions.mjs FILE COUNT fills a SQLite store's tables. Each session has its address, its state and four
// messages, and 50 of them, evenly spread, wait for an approval.
import Database from 'libsql';
import { SessionAddress } from 'prism-harness-native';

const WAITING = 50;
const NOW = new Date().toISOString().slice(0, 19).replace('T', ' ');
const [file, count] = [process.argv[2], Number(process.argv[3])];

const said = { content: 'word '.repeat(40) };
const answer = { ...said, tool_calls: [] };
const parked = {
  content: '',
  tool_calls: [{ id: 'call_1', name: 'refund', arguments: { order: 1 } }],
  tool_approval_requests: [{ approval_id: 'apr_1', tool_call_id: 'call_1' }],
};

const database = new Database(file);
const [addValue, addThread, addMessage] = [
  'harness_session_state (key, payload, updated_at) VALUES (?, ?, ?)',
  "harness_threads (id, participant_type, participant_id, scope, live_key) VALUES (?, 'User', ?, 'support', ?)",
  "harness_thread_messages (thread_id, position, type, payload, created_at, run_id) VALUES (?, ?, ?, ?, ?, 'run-1')",
].map((rest) => database.prepare(`INSERT INTO ${rest}`));

database.exec('BEGIN');
for (let number = 1; number <= count; number += 1) {
  const [id, isWaiting] = [String(number), number % (count / WAITING) === 0];
  const address = new SessionAddress({ type: 'User', id }, 'support');
  const values = {
    address: { version: 1, type: 'User', id, scope: 'support', agent: null },
    ephemeral: { run: { id: 'run-1', status: isWaiting ? 'running' : 'completed' } },
  };
  for (const [part, payload] of Object.entries(values)) {
    addValue.run(`${address.sessionKey()}:${part}`, JSON.stringify(payload), NOW);
  }
  addThread.run(number, id, address.threadKey());
  for (const [index, payload] of [said, answer, said, isWaiting ? parked : answer].entries()) {
    addMessage.run(number, index + 1, index % 2 ? 'assistant' : 'user', JSON.stringify(payload), NOW);
  }
}
database.exec('COMMIT');
database.close();
