// A shop's runtime on a deployment, and sessions left in each status.
import { AgentRuntime, ModeRegistry, recordApproval, ToolRegistry } from 'prism-harness-native';
import { call, calling, deferred, MODES, saying } from './agent.mjs';
import { said } from './deployments.mjs';

const OWN_MODES = { ...MODES, default: 'shop' };
export const SHOP_MODES = { ...OWN_MODES, agents: { billing: { ...OWN_MODES, owner: 'app' } } };

/** The model calls the tools that the prompt names, throws at "fail", and otherwise answers. `ran` lists the calls. */
export function shop({ protocol, client } = {}) {
  const ran = [];
  const tools = new ToolRegistry();
  for (const name of ['lookup', 'refund']) {
    const handle = (_args, { session }) => (ran.push(`${name} ${session.scope}`), 'ok');
    tools.register({ name, handle });
    tools.forAgent('billing').register({ name, handle }, 'app');
  }
  client ??= async ({ messages }) => {
    const { type, content } = messages.at(-1);
    if (content === 'fail') throw new Error('the model is down');
    const names = type === 'user' ? content.split(' ').filter((word) => word === 'refund' || word === 'lookup') : [];
    return names.length > 0 ? calling(...names.map((name, n) => call(`c${n}`, name))) : saying('done');
  };
  return { ran, tools, runtime: new AgentRuntime({ client, protocol, modes: new ModeRegistry(SHOP_MODES), tools }) };
}

export async function approveAll(session) {
  for (const { id } of await session.pendingApprovals()) await recordApproval(session, id, true);
}

/** Leaves a session in each status, in the scope of that name. The result ends the turn that is `working`. */
export async function oneOfEachStatus(session, protocol) {
  const { runtime } = shop({ protocol });
  await runtime.send(session('idle'), 'hello');
  await runtime.send(session('waiting'), 'refund');
  await runtime.send(session('answered'), 'refund');
  await approveAll(session('answered'));
  await runtime.send(session('failed'), 'fail').catch(() => {});
  await session('abandoned').beginRun('run-1', 'shop', 'p', 'm');
  await session('abandoned')
    .thread()
    .record([said('hello')], 'run-1');

  const [asked, answer] = [deferred(), deferred()];
  const client = async (_, context) => {
    // On a server the prompt is stored while the model is asked, and this read waits for it.
    await context.session.thread().count();
    asked.resolve();
    return answer.promise;
  };
  const turn = shop({ protocol, client }).runtime.send(session('working'), 'hi');
  await asked.promise;
  return () => (answer.resolve(saying('done')), turn);
}

/** Every item of every page. `name` is the page's member that holds them. */
export async function allPages(name, read) {
  const items = [];
  let cursor;
  do {
    const page = await read(cursor);
    items.push(...page[name]);
    ({ cursor } = page);
  } while (cursor !== null);
  return items;
}
