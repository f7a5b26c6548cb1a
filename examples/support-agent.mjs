// A support agent asks for a refund in one process. A second approves it, and a third resumes the turn.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  AgentRuntime,
  FileSessionStore,
  ModeRegistry,
  PrismHarness,
  recordApproval,
  ToolRegistry,
} from 'prism-harness-native';

const modes = new ModeRegistry({
  default: 'support',
  modes: {
    support: { system_prompt: 'You handle orders.', tools: ['find_order', 'refund'], requires_approval: ['refund'] },
  },
});

const tools = new ToolRegistry()
  .register({ name: 'find_order', handle: ({ order }) => ({ order, cents: 4200, status: 'lost in transit' }) })
  .register({
    name: 'refund',
    handle({ order, cents }) {
      console.log(`  refund runs: ${cents} cents for order ${order}`);
      return 'refunded';
    },
  });

/** Stands in for a model: it looks the order up, asks for the refund, then reports. */
async function scriptedModel({ messages }) {
  const call = (id, name, args) => ({
    text: '',
    finishReason: 'tool_calls',
    toolCalls: [{ id, name, arguments: args }],
  });
  const last = messages.at(-1);
  if (last.type === 'user') return call('call-1', 'find_order', { order: 1017 });
  if (last.name === 'find_order')
    return call('call-2', 'refund', { order: 1017, cents: JSON.parse(last.result).cents });
  return { text: last.failed ? 'I could not refund the order.' : 'Your order is refunded.', finishReason: 'stop' };
}

const runtime = new AgentRuntime({ client: scriptedModel, modes, tools });

const roles = {
  async ask(session) {
    const response = await runtime.send(session, 'Order 1017 never came.');
    console.log(`  the turn stops: ${response.finishReason}`);
  },
  async approve(session) {
    for (const approval of await session.pendingApprovals()) {
      console.log(`  approving ${approval.tool} ${JSON.stringify(approval.arguments)}`);
      await recordApproval(session, approval.id, true);
    }
  },
  async resume(session) {
    console.log(`  the agent says: ${(await runtime.send(session, '')).text}`);
  },
};

if (process.argv.length > 2) {
  const [directory, role] = process.argv.slice(2);
  const harness = new PrismHarness({ drivers: { default: () => new FileSessionStore(directory) } });
  await roles[role](harness.for({ type: 'Customer', id: 7 }).session('support'));
} else {
  const directory = mkdtempSync(join(tmpdir(), 'prism-support-'));
  for (const role of Object.keys(roles)) {
    console.log(`A new process, to ${role}:`);
    execFileSync(process.execPath, [fileURLToPath(import.meta.url), directory, role], { stdio: 'inherit' });
  }
  rmSync(directory, { recursive: true });
}
