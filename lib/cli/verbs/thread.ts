import { ownerIn } from '../../admin/listing.js';
import type { Address, ThreadEntry } from '../../internal/protocol.js';
import { keyOfPart, requireEntries, resolveKey } from '../key-operand.js';
import { openStore } from '../open.js';
import { ConversationPrinter } from '../output/conversation.js';
import { printLines, warn } from '../output/print.js';
import type { Verb } from '../verb.js';

export const thread: Verb = {
  operands: 'STORE KEY',
  summary: "show a session's messages",
  help: `  --after POSITION      only later messages
  --last N              only the newest N
  --limit N             only the oldest N
  --full                do not shorten long texts and attachments`,
  options: {
    after: { type: 'string' },
    last: { type: 'string' },
    limit: { type: 'string' },
    full: { type: 'boolean' },
  },

  async run([location, key = ''], flags, named) {
    const [after, last, limit] = ['after', 'last', 'limit'].map((name) => flags.wholeNumber(name));
    const store = openStore(location, flags);
    const session = await resolveKey(store, key, named);
    const read = (owner?: Address): Promise<string> =>
      store.readText(keyOfPart(session, 'thread'), { thread: { messages: { after, last, limit } } }, owner);
    let json = await read(named);
    // Rows whose participant id has a colon cannot be found from the key alone.
    if (json === '[]') json = await read(ownerIn(await requireEntries(store, session)));

    const printer = new ConversationPrinter(flags.has('full'));
    // In JSON text these three can only be spacing.
    if (flags.has('json')) await printLines([json.replace(/[\t\n\r]/g, '')]);
    else if (json === '[]') warn('There are no messages.');
    else await printLines((JSON.parse(json) as ThreadEntry[]).flatMap((entry) => printer.linesOf(entry)));
    return true;
  },
};
