import { ownerIn } from '../../admin/listing.js';
import type { Address, ThreadEntry } from '../../internal/protocol.js';
import type { JsonObject } from '../../json.js';
import { keyOfPart, requireEntries, resolveKey } from '../key-operand.js';
import { openStore } from '../open.js';
import { printLines, warn } from '../output/print.js';
import { printTable, timeCell, type Cell } from '../output/table.js';
import type { Verb } from '../verb.js';

const isBlank = (value: unknown): boolean => value === null || value === '' || (Array.isArray(value) && !value.length);

/** A message's text, then whatever else it holds. */
function gist({ type: _type, ...members }: JsonObject): string {
  const text = typeof members.content === 'string' ? members.content : '';
  const rest = Object.entries(members).filter(([name, value]) => !isBlank(value) && !(text && name === 'content'));
  return [text, rest.length > 0 ? JSON.stringify(Object.fromEntries(rest)) : '']
    .join(' ')
    .trim()
    .replaceAll('\n', '\\n');
}

function row({ position, message, recorded_at: recordedAt }: ThreadEntry): Cell[] {
  return [
    position ?? null,
    timeCell(Date.parse(recordedAt ?? '')),
    typeof message.type === 'string' ? message.type : null,
    gist(message),
  ];
}

export const thread: Verb = {
  operands: 'STORE KEY',
  summary: "show a session's messages",
  help: `  --after POSITION      only later messages
  --last N              only the newest N
  --limit N             only the oldest N`,
  options: { after: { type: 'string' }, last: { type: 'string' }, limit: { type: 'string' } },

  async run([location, key = ''], flags) {
    const [after, last, limit] = ['after', 'last', 'limit'].map((name) => flags.wholeNumber(name));
    const store = openStore(location, flags);
    const session = await resolveKey(store, key);
    const read = (owner?: Address): Promise<string> =>
      store.readText(keyOfPart(session, 'thread'), { thread: { messages: { after, last, limit } } }, owner);
    let json = await read();
    // Rows whose participant id has a colon cannot be found from the key alone.
    if (json === '[]') json = await read(ownerIn(await requireEntries(store, session)));

    // In JSON text these three can only be spacing.
    if (flags.has('json')) await printLines([json.replace(/[\t\n\r]/g, '')]);
    else if (json === '[]') warn('There are no messages.');
    else await printTable(['#', 'RECORDED', 'TYPE', 'MESSAGE'], (JSON.parse(json) as ThreadEntry[]).map(row));
    return true;
  },
};
