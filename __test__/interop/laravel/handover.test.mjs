// One side parks a call, one answers it and one resumes the turn.
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { AgentRuntime, ModeRegistry, recordApproval, Thread, ToolRegistry } from 'prism-harness-native';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { call, calling, expectPaired, MODES, offeredIn, saying, spyOnThread } from '../../support/agent.mjs';
import { rejectsWith } from '../../support/refusals.mjs';
import { SQL_KINDS } from '../../support/servers.mjs';
import { deploy, needLaravel } from './deployment.mjs';

const SHOP = { ...MODES, default: 'shop' };
// A call is known by its order.
const REFUND = call('c1', 'refund', { order: 1 });
const OTHER_REFUND = call('c2', 'refund', { order: 2 });
const LOOKUP = call('c3', 'lookup', { order: 3 });

const PROTOCOLS = ['classic', 'current'];
const SIDES = ['node', 'php'];
const PAIRS = SIDES.flatMap((first) => SIDES.map((second) => [first, second]));
const COMBINATIONS = PAIRS.flatMap(([parks, answers]) => SIDES.map((resumes) => ({ parks, answers, resumes })));
/** The last migration of a release that records no starts. */
const EARLIER_RELEASE = { migration: 6 };

const INTERRUPTED = expect.stringContaining('interrupted');
const DENIED = expect.stringContaining('denied');

const sendAndDie = ({ protocol, log, prompt, calls, order }) => `
  const { appendFileSync } = await import('node:fs');
  const tools = new harness.ToolRegistry();
  for (const name of ['lookup', 'refund']) {
    const handle = ({ order }) => {
      appendFileSync(${JSON.stringify(log)}, 'node ' + order + '\\n');
      if (order === ${order}) process.kill(process.pid, 'SIGKILL');
      return name + ' ok';
    };
    tools.register({ name, handle });
  }
  const modes = new harness.ModeRegistry(${JSON.stringify(SHOP)});
  const client = async () => (${JSON.stringify(calling(...calls))});
  await new harness.AgentRuntime({ client, tools, modes, protocol: '${protocol}' }).send(session, '${prompt}');`;

/** Both sides have the same verbs. Their tools write the side and the order to a file, which outlasts a kill. */
async function sides(kind, protocol, options) {
  const { php: app, session, startPhp, startWorker } = await deploy(kind, options);
  const folder = mkdtempSync(join(tmpdir(), 'handover-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const log = join(folder, 'runs');
  writeFileSync(log, '');

  const [script, requests, tools] = [[], [], new ToolRegistry()];
  for (const name of ['lookup', 'refund']) {
    tools.register({ name, handle: ({ order = 0 }) => (appendFileSync(log, `node ${order}\n`), `${name} ok`) });
  }
  const client = async (request) => {
    expectPaired(request.messages);
    requests.push(request);
    return script.shift() ?? saying('done');
  };
  const runtime = new AgentRuntime({ client, tools, modes: new ModeRegistry(SHOP), protocol });
  const send = (...args) => runtime.send(session, ...args);

  async function killNode(prompt, calls, { arguments: args }) {
    const doomed = startWorker(sendAndDie({ protocol, log, prompt, calls, order: args.order }));
    expect(await doomed.exited).toMatchObject({ signal: 'SIGKILL', stderr: '' });
    await app.ask('expireLocks');
  }
  async function killPhp(command, inside, ...args) {
    const doomed = startPhp();
    expect(await doomed.ask(command, [log, inside.arguments.order], ...args)).toBe('inside the call');
    await doomed.kill();
  }

  // `answer` takes the first call that is waiting.
  const node = {
    park: (calls = [REFUND]) => (script.push(calling(...calls)), send('Refund it')),
    answer: async (approved) => recordApproval(session, (await session.pendingApprovals())[0].id, approved),
    resume: () => send(''),
    dieParking: (calls, inside) => killNode('Refund it', calls, inside),
    die: (inside = REFUND, { next = [] } = {}) => killNode('', next, inside),
  };
  const php = {
    park: (calls = [REFUND], offered = ['lookup', 'refund']) => app.ask('park', [log], calls, offered),
    answer: async (approved) => {
      const waiting = (await app.ask('openCalls')).find((open) => open.approved === null);
      await app.ask('answer', waiting.approval_id, approved);
    },
    resume: () => app.ask('resume', [log], false, []),
    dieParking: (calls, inside) => killPhp('park', inside, calls, ['lookup', 'refund']),
    die: (inside = REFUND, { next = [], streamed = false } = {}) => killPhp('resume', inside, streamed, next),
  };

  /** The results that Node's model is shown at the next prompt, in the order of the calls. */
  async function toldInNode() {
    await send('Well?');
    const { messages } = requests.at(-1);
    const results = messages.flatMap((one) => (one.type === 'tool_result' ? (one.tool_results ?? one) : []));
    const resultOf = ({ id }) => results.find((result) => result.tool_call_id === id).result;
    return messages.flatMap((message) => message.tool_calls ?? []).map(resultOf);
  }
  async function toldInPhp() {
    const results = (await app.ask('conversation')).flatMap((message) => message.results ?? []);
    return Object.fromEntries(results.map(({ tool_call_id: id, result }) => [id, result]));
  }
  const ran = () => readFileSync(log, 'utf8').split('\n').slice(0, -1);
  return { node, php, app, session, send, script, requests, ran, toldInNode, toldInPhp };
}

beforeEach(needLaravel);

describe.each(PROTOCOLS)('%s protocol', (protocol) => {
  describe.each(COMBINATIONS)('$parks parks, $answers answers, $resumes resumes', ({ parks, answers, resumes }) => {
    async function answered(kind, calls, verdicts, options) {
      const shop = await sides(kind, protocol, options);
      await shop[parks].park(calls);
      for (const approved of verdicts) await shop[answers].answer(approved);
      expect(await shop.session.pendingApprovals()).toEqual([]);
      return shop;
    }

    async function expectEachCallOnce(kind, options) {
      const shop = await answered(kind, [REFUND, LOOKUP, OTHER_REFUND], [true, false], options);
      await shop[resumes].resume();

      expect(await shop.toldInPhp()).toEqual({ c1: 'refund ok', c2: DENIED, c3: 'lookup ok' });
      expect(await shop.toldInNode()).toEqual(['refund ok', 'lookup ok', DENIED]);
      expect(shop.ran()).toEqual([`${parks} 3`, `${resumes} 1`]);
    }

    async function expectNoSecondRun(kind, recovers, options) {
      const shop = await answered(kind, [REFUND], [true], options);
      await shop[resumes].die();
      await shop[recovers].resume();

      expect(await shop.toldInNode()).toEqual([INTERRUPTED]);
      expect(shop.ran()).toEqual([`${resumes} 1`]);
    }

    describe.each(SQL_KINDS)('on %s', (kind) => {
      test('an ungated, an approved and a denied call each get one result', () => expectEachCallOnce(kind));

      // Each kill costs a process, so a side recovers from its own on one database only.
      const recoverers = SIDES.filter((side) => kind === 'sqlite' || side !== resumes);
      test.for(recoverers)('after a kill inside the call, %s does not run it again', (recovers) =>
        expectNoSecondRun(kind, recovers),
      );
    });

    test('after a kill inside the first of two approved calls, the other side runs only the second', async () => {
      const recovers = SIDES.find((side) => side !== resumes);
      const shop = await answered('sqlite', [REFUND, OTHER_REFUND], [true, true]);
      await shop[resumes].die(REFUND);
      await shop[recovers].resume();

      expect(await shop.toldInNode()).toEqual([INTERRUPTED, 'refund ok']);
      expect(shop.ran()).toEqual([`${resumes} 1`, `${recovers} 2`]);
    });

    describe('with a PHP release that records no starts', () => {
      test('each call gets one result', () => expectEachCallOnce('sqlite', EARLIER_RELEASE));

      // Such a release runs a call again after its own death, which Node cannot prevent.
      test.for(resumes === 'php' ? ['node'] : SIDES)('after a kill, %s does not run the call again', (recovers) =>
        expectNoSecondRun('sqlite', recovers, EARLIER_RELEASE),
      );
    });
  });

  describe.each(SQL_KINDS)('on %s', (kind) => {
    describe.each(SIDES)('on a step that %s parked', (parks) => {
      /** Has PHP act, without the lock, after Node's claim and before the write that shows PHP the start. */
      async function justBeforeStart(act) {
        const shop = await sides(kind, protocol);
        await shop[parks].park();
        const [{ approval_id: id }] = await shop.app.ask('openCalls');
        await shop.node.answer(true);
        const method = parks === 'node' && protocol === 'classic' ? 'noteStart' : 'recordIf';
        const write = Thread.prototype[method];
        spyOnThread(method).mockImplementationOnce(async function (...args) {
          await act(shop, id);
          return write.apply(this, args);
        });
        return shop;
      }

      test('Node gives way if PHP starts the call first', async () => {
        const shop = await justBeforeStart(({ php }) => php.die());
        await rejectsWith('turn_conflict', shop.node.resume());
        expect((await shop.node.resume()).text).toBe('done');
        expect(shop.ran()).toEqual(['php 1']);
      });

      test('PHP can revoke an approval until the call starts', async () => {
        const shop = await justBeforeStart(({ app }, id) => app.ask('answer', id, false));
        await shop.node.resume();
        expect(await shop.toldInNode()).toEqual([DENIED]);
        expect(shop.ran()).toEqual([]);
      });
    });

    test.for(PAIRS)('%s dies in an ungated call, and %s does not run it again', async ([dies, recovers]) => {
      const shop = await sides(kind, protocol);
      await shop[dies].dieParking([LOOKUP], LOOKUP);
      await shop[recovers].resume();

      expect(await shop.toldInNode()).toEqual([INTERRUPTED]);
      expect(shop.ran()).toEqual([`${dies} 3`]);
    });

    test("PHP's death in an ungated call leaves the step before it readable", async () => {
      const shop = await sides(kind, protocol);
      await shop.php.park();
      await shop.php.answer(true);
      await shop.php.die(REFUND);
      await shop.php.die(LOOKUP, { next: [LOOKUP] });

      expect((await shop.node.resume()).text).toBe('done');
      expect(await shop.toldInNode()).toEqual([INTERRUPTED, INTERRUPTED]);
      expect(shop.requests.at(-1).messages.findLast((one) => one.tool_calls?.length).tool_calls).toMatchObject([
        { name: 'lookup', arguments: LOOKUP.arguments },
      ]);
      expect(shop.ran()).toEqual(['php 1', 'php 3']);
    });

    test.for(PAIRS)('a call with no arguments that %s parked runs in %s', async ([parks, answers]) => {
      const shop = await sides(kind, protocol);
      await shop[parks].park([call('c1', 'refund', {})]);
      // Without this, a reader may take some arguments for ones that an earlier release could not parse.
      const step = JSON.parse((await shop.app.ask('rows'))[1].payload);
      expect(step.tool_approval_requests).toMatchObject([{ arguments_format: 1 }]);

      await shop[answers].answer(true);
      await shop[answers].resume();
      expect(shop.ran()).toEqual([`${answers} 0`]);
    });
  });

  test.for(SIDES)('a denial after Node died in a call that %s parked does not hide the run', async (parks) => {
    const shop = await sides('sqlite', protocol);
    await shop[parks].park();
    const [{ approval_id: id }] = await shop.app.ask('openCalls');
    await shop.php.answer(true);
    await shop.node.die();
    await shop.app.ask('answer', id, false);
    await shop.node.resume();
    expect(await shop.toldInNode()).toEqual([INTERRUPTED]);
  });

  test('Node offers no more than PHP did, until a new prompt', async () => {
    const { node, php, send, requests } = await sides('sqlite', protocol);
    await php.park([REFUND], ['refund', 'only_in_php']);
    await node.answer(true);
    await node.resume();
    await send('Thanks');
    expect(requests.map(offeredIn)).toEqual([['refund'], ['lookup', 'refund']]);
  });

  test("a new prompt in Node settles PHP's approved call for both", async () => {
    const { php, send, ran, toldInPhp } = await sides('sqlite', protocol);
    await php.park();
    await php.answer(true);
    await send('Never mind');
    const [result, runs] = protocol === 'classic' ? ['not run', []] : ['refund ok', ['node 1']];
    expect([await toldInPhp(), ran()]).toEqual([{ c1: expect.stringContaining(result) }, runs]);
  });

  test('a call does not run if its request was made for another tool', async () => {
    const { app, node, ran } = await sides('sqlite', protocol);
    const request = { approval_id: 'apr_1', tool_call_id: 'c1', harness_call: { tool_name: 'lookup' } };
    await app.ask('append', { type: 'assistant', tool_calls: [REFUND], tool_approval_requests: [request] });
    const decisions = [{ approval_id: 'apr_1', approved: true }];
    await app.ask('append', { type: 'tool_result', tool_results: [], tool_approval_responses: decisions });
    await rejectsWith('parked_elsewhere', node.resume());
    expect(ran()).toEqual([]);
  });

  describe('when a PHP release that records no starts has died inside a call', () => {
    async function expectOnlyPhpRanIt(shop) {
      await shop.node.resume();
      expect((await shop.toldInNode())[0]).toEqual(INTERRUPTED);
      expect(shop.ran()).toEqual(['php 1']);
    }

    test.for(SIDES)('an answer that %s then gives to another call does not hide that', async (answers) => {
      const shop = await sides('sqlite', protocol, EARLIER_RELEASE);
      await shop.php.park([REFUND, OTHER_REFUND]);
      await shop.php.answer(true);
      await shop.php.die();
      await shop[answers].answer(false);
      await expectOnlyPhpRanIt(shop);
    });

    test.for(['UTC', 'Asia/Tokyo'])("a stream's reuse of the run id does not hide that, in %s", async (timezone) => {
      const shop = await sides('sqlite', protocol, { ...EARLIER_RELEASE, timezone });
      await shop.php.park();
      await shop.php.answer(true);
      await shop.php.die(REFUND, { streamed: true });
      await expectOnlyPhpRanIt(shop);
    });

    test('nor does the expiry of the run', async () => {
      const shop = await sides('sqlite', protocol, EARLIER_RELEASE);
      await shop.php.park();
      await shop.php.answer(true);
      await shop.php.die();
      await shop.session.forget();
      await expectOnlyPhpRanIt(shop);
    });
  });

  test("Node runs a call that it approves after PHP's run has expired", async () => {
    const shop = await sides('sqlite', protocol);
    await shop.php.park();
    await shop.session.forget();
    await shop.node.answer(true);
    await shop.node.resume();
    expect(shop.ran()).toEqual(['node 1']);
  });
});

test('Node runs each of two calls as it is approved, in a release with no starts', async () => {
  const { node, php, ran } = await sides('sqlite', 'classic', EARLIER_RELEASE);
  await php.park([REFUND, OTHER_REFUND]);
  for (const expected of [['node 1'], ['node 1', 'node 2']]) {
    await node.answer(true);
    await node.resume();
    expect(ran()).toEqual(expected);
  }
});

describe.each(SQL_KINDS)('current rows on %s', (kind) => {
  const IMAGE = { kind: 'image', base64: 'aGk=', mime_type: 'image/png' };
  const STATE = { thinking: 'hm', signature: 'é/😀' };
  const IDS = { result_id: 'r1', reasoning_id: 'rs1', reasoning_summary: [{ text: 'why' }] };

  test('PHP is given the attachments, provider state and marks of a step that Node parked', async () => {
    const { app, node, session, send, script } = await sides(kind, 'current');
    const asked = { ...REFUND, resultId: 'r1', reasoningId: 'rs1', reasoningSummary: IDS.reasoning_summary };
    script.push({ ...calling(asked), additionalContent: STATE });
    await send('Refund this', undefined, undefined, [IMAGE]);
    await node.answer(true);
    await node.resume();

    const rows = await app.ask('rows');
    const step = { tool_calls: [{ ...REFUND, ...IDS }], additional_content: STATE };
    const marks = { harness_answers_step: { position: 2 } };
    expect(rows.map(({ payload }) => JSON.parse(payload)).slice(0, 5)).toMatchObject([
      { additional_content: [{ class: expect.stringMatching(/Image$/), data: IMAGE }] },
      { ...step, harness_tool_names: ['lookup', 'refund'] },
      { tool_approval_responses: [{ approved: true }] },
      { harness_started: { tool_call_id: 'c1', tool_name: 'refund' }, ...marks },
      { tool_results: [{ result: 'refund ok', tool_call_result_id: 'r1' }], ...marks },
    ]);
    expect(rows.slice(1, 5).map((row) => Number(row.harness_written))).toEqual([1, 1, 1, 1]);
    expect((await session.thread().messages()).slice(0, 2)).toMatchObject([
      { message: { additional_content: [IMAGE, { text: 'Refund this' }] } },
      { message: step },
    ]);
  });

  test("Node's model is given the attachments and provider state of a step that PHP parked", async () => {
    const { app, node, requests } = await sides(kind, 'current');
    const part = { class: 'Prism\\Prism\\ValueObjects\\Media\\Image', data: IMAGE };
    const step = { type: 'assistant', content: '', tool_calls: [{ ...REFUND, ...IDS }], additional_content: STATE };
    await app.ask(
      'append',
      { type: 'user', content: 'Refund this', additional_content: [part], additional_attributes: [] },
      { ...step, tool_approval_requests: [{ approval_id: 'apr_1', tool_call_id: 'c1' }] },
    );
    await node.answer(true);
    await node.resume();

    expect(requests[0].messages).toMatchObject([
      { additional_content: [IMAGE, { text: 'Refund this' }] },
      step,
      { tool_results: [{ result: 'refund ok', tool_call_result_id: 'r1' }] },
    ]);
  });

  test('PHP can finish a step whose ungated call Node died in', async () => {
    const shop = await sides(kind, 'current');
    await shop.node.dieParking([LOOKUP, REFUND], LOOKUP);
    await shop.php.answer(true);
    await shop.php.resume();

    expect(await shop.toldInNode()).toEqual([INTERRUPTED, 'refund ok']);
    expect(shop.ran()).toEqual(['node 3', 'php 1']);
  });
});
