export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const chatPath = (customer) => `/chats/${encodeURIComponent(customer)}`;

export function post(path, body = {}) {
  return fetch(path, { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) });
}

export async function get(path) {
  // A connection that an instance had not yet taken when it died may never be answered.
  const response = await fetch(path, { signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return response.json();
}

/** The text may be a customer's or a model's, so it is never read as HTML. */
export function element(tag, textContent, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent }, properties);
}

/** A failure means that an instance has died, and the next request goes to another. */
export async function poll(refresh) {
  for (;;) {
    await refresh().catch(console.warn);
    await sleep(1000);
  }
}
