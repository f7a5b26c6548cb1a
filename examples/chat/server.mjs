// One instance of the service. Whatever two instances must agree on is in the store, and none of it is kept here.
import { fileURLToPath } from 'node:url';
import express from 'express';
import { AgentRuntime, DatabaseSessionStore, PrismHarness, recordApproval, typedMessages } from 'prism-harness-native';
import { client } from './model.mjs';
import { modes, tools } from './shop.mjs';

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const store = new DatabaseSessionStore(process.env.CHAT_DATABASE_URL ?? `sqlite:${here('chat.sqlite')}`);
const harness = new PrismHarness({ drivers: { default: () => store } });
// A lock is renewed while its holder lives, so the ttl is how long a dead instance keeps a conversation.
const runtime = new AgentRuntime({ client, modes, tools, lockTtlSeconds: 3 });
const sessionOf = ({ params }) => harness.for({ type: 'Customer', id: params.customer }).session('support');
const report = (error) => console.error(error.message);

const app = express();
app.use((request, response, next) => {
  // There is no login, so another site must not reach this one, even through a name of its own for this address.
  if (!['127.0.0.1', 'localhost'].includes(request.hostname)) return response.sendStatus(403);
  if (request.method === 'POST' && !request.is('json')) return response.sendStatus(415);
  // A new connection for each request spreads one browser's requests over the instances.
  response.set({ connection: 'close', 'x-instance': process.pid, 'content-security-policy': "default-src 'self'" });
  next();
});
app.use(express.static(here('page')), express.json());

app.get('/chats/:customer', async (request, response) => {
  const session = sessionOf(request);
  const status = await session.status();
  const entries = await session.thread().messages({ last: 200 });
  const messages = typedMessages(entries.map(({ message }) => message));
  const said = messages.filter(({ type, content }) => ['user', 'assistant'].includes(type) && content !== '');
  response.json({ status, messages: said.map(({ type, content }) => ({ type, content })) });
});

app.post('/chats/:customer/messages', async (request, response) => {
  const { text, key } = request.body;
  if (typeof text !== 'string' || text.trim() === '') return response.status(400).json({ code: 'text_required' });
  const steps = runtime.streamSteps(sessionOf(request), text, { idempotencyKey: key, ifParked: 'reject' });
  const write = (line) => response.write(`${JSON.stringify(line)}\n`);
  response.type('application/x-ndjson');
  try {
    for await (const { type, delta } of steps) if (type === 'step_start' || type === 'text') write({ type, delta });
    write({ type: 'end' });
  } catch (error) {
    if (!['run_cancelled', 'approval_pending'].includes(error.code)) report(error);
    write({ type: 'end', code: error.code ?? 'failed' });
  }
  response.end();
});

app.post('/chats/:customer/stop', async (request, response) => {
  response.json({ outcome: await sessionOf(request).cancel() });
});

app.get('/approvals', async (request, response) => {
  const { approvals, cursor } = await harness.pendingApprovals({ limit: 50, cursor: request.query.cursor });
  const listed = approvals.map(({ session, ...call }) => ({ ...call, customer: session.address.participantId }));
  response.json({ approvals: listed, cursor });
});

app.post('/chats/:customer/approvals/:id', async (request, response) => {
  const session = sessionOf(request);
  await recordApproval(session, request.params.id, request.body.approved, null, { by: 'inbox' });
  response.json({});
  runtime.resume(session).catch(report);
});

app.use((error, _request, response, _next) => {
  const status = error.status ?? { invalid_argument: 400, approval_not_pending: 409 }[error.code] ?? 500;
  if (status === 500) report(error);
  response.status(status).json({ code: error.code ?? 'failed' });
});

// Finishes the turns of instances that have died.
async function recover() {
  try {
    const { failed } = await runtime.recover(harness);
    for (const { error } of failed) report(error);
  } catch (error) {
    report(error);
  }
  setTimeout(recover, 2000);
}

await harness.pendingApprovals({ limit: 1 }); // Fails now if the store cannot be reached.
app.listen(Number(process.env.CHAT_PORT ?? 3000), '127.0.0.1').once('listening', recover);
process.once('SIGTERM', () => runtime.drain({ timeoutSeconds: 5 }).then(() => process.exit()));
