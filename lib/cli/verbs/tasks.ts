import { TASK_STATES } from '../../tasks/record.js';
import { keyOfPart, requireEntries, resolveKey } from '../key-operand.js';
import { openStore } from '../open.js';
import { printJson, warn } from '../output/print.js';
import { printTable, timeCell } from '../output/table.js';
import type { Verb } from '../verb.js';

export const tasks: Verb = {
  operands: 'STORE KEY',
  summary: "show a session's tasks and who holds them",
  help: `  --state STATE         only these: ${TASK_STATES.join(', ')}`,
  options: { state: { type: 'string' } },

  async run([location, key = ''], flags, named) {
    const state = flags.oneOf('state', TASK_STATES);
    const store = openStore(location, flags);
    const session = await resolveKey(store, key, named);
    const records = await store.read(keyOfPart(session, 'tasks'), { tasks: { list: { state } } });
    if (records.length === 0) await requireEntries(store, session);

    if (flags.has('json')) await printJson(records);
    else if (records.length === 0) warn(state ? `No task is ${state}.` : 'There are no tasks.');
    else
      await printTable(
        ['ID', 'STATE', 'WORKER', 'LEASE ENDS', 'INSTRUCTION'],
        records.map((task) => [
          task.id,
          task.state,
          task.claimed_by,
          timeCell(task.claimed_until && task.claimed_until * 1000),
          task.instruction,
        ]),
      );
    return true;
  },
};
