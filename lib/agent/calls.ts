// A turn's tool calls: whether each may run, running it, and telling observers.
import { verifySessionLocks } from '../internal/held-locks.js';
import type { Gate, ResponseCall, ToolEnd, ToolRun, TurnEvent, TurnNotice } from '../internal/protocol.js';
import { askRules } from '../thread/questions.js';
import { STOPPED, unlessStopped } from './stopper.js';
import { Toolbox } from './toolbox.js';
import { checkArguments, type CheckedArguments } from './tools/parameters.js';
import type { RunParts } from './turn.js';

export class Calls {
  /** The names of the tools that were run, in order. */
  readonly names: string[] = [];
  /** What those tools have returned or thrown. */
  readonly resultTexts = new Set<string>();
  toolbox = Toolbox.EMPTY;
  /** What the turn rejects with, if the reducer fails it for a call that was refused. */
  refusal: unknown;

  readonly #parts: RunParts;
  /** The calls that have started, by index, until the reducer has been told of their end. */
  readonly #running = new Map<number, Promise<Extract<TurnEvent, { toolEnded: unknown }>>>();
  /** The calls that ran and marked themselves as refused, by index, until they have been reported. */
  readonly #refused = new Set<number>();
  /** The checked arguments of the model's last calls, by index. An earlier run's call is checked when it starts. */
  #checked: (CheckedArguments | undefined)[] = [];

  constructor(parts: RunParts) {
    this.#parts = parts;
  }

  async openTools(): Promise<TurnEvent> {
    const { setup, session, opened, stopper } = this.#parts;
    const { mode, settings, offered } = opened;
    const toolbox = await unlessStopped(stopper.signal, () => Toolbox.open(setup, session, mode, settings.tools));
    if (toolbox !== STOPPED) this.toolbox = offered === null ? toolbox : toolbox.only(offered);
    return { toolsOpened: this.toolbox.names };
  }

  /** `waived` if the mode gates the tool and the policy lets it run unasked, and `closed` if a person must be asked. */
  gateOf(name: string): Gate {
    if (!this.toolbox.isGated(name)) return 'none';
    const tool = this.toolbox.find(name);
    return tool !== undefined && this.#parts.policy()?.allows(tool) ? 'waived' : 'closed';
  }

  /** Gives each call the `problem` with its arguments, if its tool's parameters find one. */
  async withProblems(calls: ResponseCall[]): Promise<ResponseCall[]> {
    const check = ({ name, arguments: given }: ResponseCall): Promise<CheckedArguments> | undefined => {
      const tool = this.toolbox.find(name);
      const args = tool?.parameters === undefined ? null : askRules({ arguments: { given } });
      return args === null ? undefined : checkArguments(tool!, args);
    };
    this.#checked = await Promise.all(calls.map(check));
    return calls.map((call, index) => ({ ...call, problem: this.#checked[index]?.problem ?? null }));
  }

  /** Starts these calls, and waits for the first of all that are running to end. */
  async run(calls: ToolRun[]): Promise<TurnEvent> {
    if (calls.length > 0) verifySessionLocks();
    for (const call of calls) {
      const ended = this.#runOne(call).then((end) => ({ toolEnded: { index: call.index, end } }));
      this.#running.set(call.index, ended);
    }
    const first = await Promise.race(this.#running.values());
    this.#running.delete(first.toolEnded.index);
    return first;
  }

  report(notice: TurnNotice): void {
    const { reporter } = this.#parts;
    const tool = this.toolbox.find(notice.call.name);
    if (notice.is === 'made') reporter.callMade(notice.call, tool);
    else reporter.callEnded(notice, tool, this.#refused.delete(notice.call.index));
  }

  async #runOne(call: ToolRun): Promise<ToolEnd> {
    const { session, opened, reporter, stopper, observer } = this.#parts;
    const tool = this.toolbox.find(call.name);
    let checked = this.#checked[call.index] ?? { value: call.arguments };
    if (tool?.parameters !== undefined && this.#checked[call.index] === undefined) {
      const late = await unlessStopped(stopper.signal, () => checkArguments(tool, call.arguments));
      if (late === STOPPED) return 'interrupted';
      checked = late;
    }
    if (checked.problem !== undefined) return { invalid: checked.problem };

    // The policy may have been replaced since the model answered, and a revocation holds at once.
    // A call that `isGated` has a person's approval, and needs nothing of the policy.
    const gate = call.isGated ? undefined : this.gateOf(call.name);
    if (gate === 'closed') return 'revoked';
    if (gate !== 'none') reporter.callAllowed(call, tool);

    this.names.push(call.name);
    const turn = { signal: stopper.signal, session, runId: opened.runId };
    const run = () => this.toolbox.run(call, checked.value, turn);
    const { end, failure, isRefused } = await (observer?.tool(call, tool, run) ?? run());
    if (failure !== undefined) this.refusal = failure;
    if (isRefused) this.#refused.add(call.index);
    if (typeof end === 'object') this.resultTexts.add(Object.values(end)[0]!);
    return end;
  }
}
