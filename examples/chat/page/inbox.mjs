// The staff's side: the calls that wait for a person, from every conversation.
import { chatPath, element, get, poll, post } from './shared.mjs';

const inbox = document.querySelector('#inbox');
let lastShown = null;

async function allApprovals() {
  let page = await get('/approvals');
  const approvals = [...page.approvals];
  while (page.cursor !== null) {
    page = await get(`/approvals?cursor=${encodeURIComponent(page.cursor)}`);
    approvals.push(...page.approvals);
  }
  return approvals;
}

function itemFor({ id, customer, tool, arguments: args }) {
  const answer = (approved) =>
    post(`${chatPath(customer)}/approvals/${encodeURIComponent(id)}`, { approved }).then(refresh);
  const item = document.createElement('li');
  item.append(
    element('p', `Customer ${customer}: ${tool} ${JSON.stringify(args)}`),
    element('button', 'Approve', { onclick: () => answer(true) }),
    element('button', 'Deny', { onclick: () => answer(false) }),
  );
  return item;
}

async function refresh() {
  const approvals = await allApprovals();
  // Redrawing an unchanged list would lose a click that was under way.
  if (JSON.stringify(approvals) === lastShown) return;
  lastShown = JSON.stringify(approvals);
  inbox.replaceChildren(...approvals.map(itemFor));
}

await poll(refresh);
