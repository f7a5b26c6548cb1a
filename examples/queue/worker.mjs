// Runs each job as an agent's turn. Start as many of these as you like.
import { AgentRuntime, DatabaseSessionStore, ModeRegistry, PrismHarness, ToolRegistry } from 'prism-harness-native';

/** Stands in for a model. */
async function scriptedModel({ messages }) {
  const questions = messages.filter(({ type }) => type === 'user');
  console.log(`  the model is asked: ${questions.at(-1).content}`);
  return { text: `Here is the answer to your question number ${questions.length}.`, finishReason: 'stop' };
}

const harness = new PrismHarness({ drivers: { default: () => new DatabaseSessionStore(process.argv[2]) } });
const runtime = new AgentRuntime({
  client: scriptedModel,
  modes: new ModeRegistry({ default: 'support', modes: { support: { system_prompt: 'You handle orders.' } } }),
  tools: new ToolRegistry(),
});

async function answer({ id, payload, attempt }, { signal }) {
  const session = harness.for({ type: 'Customer', id: payload.customer }).session('support');
  // A job can run twice. With its id as the key, the second run finds the first one's turn and takes no other.
  const response = await runtime.send(session, payload.text, { idempotencyKey: id, signal });

  if (id === 'question-1' && attempt === 1) {
    console.log('  a worker dies after its turn, before the result is stored');
    process.kill(process.pid, 'SIGKILL');
  }
  return response.text;
}

const queue = harness.queue('questions');
const worker = queue.work(answer, { leaseSeconds: 2 });
process.once('SIGTERM', () => void worker.stop());
