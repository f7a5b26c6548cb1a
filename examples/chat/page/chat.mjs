// The customer's side: streams the answer to a prompt, and otherwise shows what is stored.
import { chatPath, element, get, poll, post, sleep } from './shared.mjs';

const STATUSES = {
  working: 'Answering…',
  answered: 'Answering…',
  abandoned: 'An instance has died. Another will take over.',
  waiting: 'Waiting for a member of staff.',
  failed: 'The last message failed.',
};
const FAILURES = {
  run_cancelled: 'Stopped.',
  approval_pending: 'Your refund still waits for a member of staff, so that message was not sent.',
};
const MAX_ATTEMPTS = 10;

const customer = new URLSearchParams(location.search).get('customer') ?? '7';
const path = chatPath(customer);
const [form, log, statusLine, sendButton, stopButton] = ['form', '#messages', '#status', '#send', '#stop'].map((name) =>
  document.querySelector(name),
);

let isSending = false;
/** Counts prompts, so that a refresh which began before one is not shown after it. */
let promptCount = 0;
let lastShown = null;
/** Why the last prompt failed. It is shown until the conversation changes. */
let notice;

function addMessage(type, content) {
  const message = log.appendChild(element('p', content, { className: type }));
  log.scrollTop = log.scrollHeight;
  return message;
}

async function refresh() {
  const countBefore = promptCount;
  if (isSending) return;
  const chat = await get(path);
  if (promptCount !== countBefore || JSON.stringify(chat) === lastShown) return;
  if (lastShown !== null) notice = undefined;
  lastShown = JSON.stringify(chat);
  log.replaceChildren();
  for (const { type, content } of chat.messages) addMessage(type, content);
  statusLine.textContent = notice ?? STATUSES[chat.status] ?? '';
  stopButton.disabled = ['idle', 'failed'].includes(chat.status);
}

async function* linesOf({ body }) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split('\n');
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

/** Gives the code with which the turn failed, or null. It throws if the instance went away first. */
async function streamAnswer(prompt) {
  const response = await post(`${path}/messages`, prompt);
  if (!response.ok) return (await response.json()).code;
  statusLine.textContent = `Instance ${response.headers.get('x-instance')} is answering…`;
  let draft;
  try {
    for await (const { type, delta, code = null } of linesOf(response)) {
      if (type === 'step_start') draft = addMessage('assistant', '');
      if (type === 'text') draft.append(delta);
      if (type === 'end' && code !== 'runtime_draining') return code;
      log.scrollTop = log.scrollHeight;
    }
    throw new Error('The answer broke off.');
  } catch (error) {
    draft?.remove();
    throw error;
  }
}

/** Every attempt has the same key, so the prompt is stored once, and a repeat carries the same turn on. */
async function send(text) {
  const prompt = { text, key: crypto.randomUUID() };
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt += 1) {
    try {
      return await streamAnswer(prompt);
    } catch {
      statusLine.textContent = 'The instance went away. Asking another…';
      await sleep(500);
    }
  }
  return 'unreachable';
}

form.addEventListener('submit', async (event) => {
  event.preventDefault();
  const text = form.elements.text.value.trim();
  if (text === '') return;
  form.reset();
  addMessage('user', text);
  promptCount += 1;
  isSending = true;
  sendButton.disabled = true;
  stopButton.disabled = false;

  const code = await send(text);
  notice = code === null ? undefined : (FAILURES[code] ?? `That failed (${code}).`);
  statusLine.textContent = notice ?? '';
  isSending = false;
  lastShown = null;
  await refresh().catch(console.warn);
  sendButton.disabled = false;
});

stopButton.addEventListener('click', () => post(`${path}/stop`));
document.querySelector('#customer').textContent = customer;
await poll(refresh);
