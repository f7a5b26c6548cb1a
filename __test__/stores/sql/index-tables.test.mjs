// Who creates the tables of the address index.
import { describe, expect, test } from 'vitest';
import { ALICE, fill, harnessOn } from '../../support/deployments.mjs';
import { rejectsWith } from '../../support/refusals.mjs';
import { freshDatabase, openStore, SQL_KINDS } from '../../support/servers.mjs';
import { migrate, schemaOf } from '../../support/sql.mjs';

const named = (store, scope) => harnessOn(store).forAgent('support').for(ALICE).session(scope);

describe.each(SQL_KINDS)('on %s', (kind) => {
  test('they join our own tables when first needed, and a store that had looked before finds them', async () => {
    const database = await freshDatabase(kind);
    const [early, ...late] = [1, 2, 3].map((connections) => openStore(database, { connections }));
    await fill(harnessOn(early).for(ALICE).session('a'), 'text');
    expect(await harnessOn(early).for(ALICE).scopes()).toEqual(['a']);
    expect(await schemaOf(database)).not.toContain('harness_addresses');

    await Promise.all(late.map((store, n) => named(store, `b${n}`).usingMode('m')));
    expect(await harnessOn(early).for(ALICE).scopes()).toEqual(['a', 'b0', 'b1']);
  });

  test.for([
    ["beside an app's tables", migrate, {}],
    ['with createTables off', (database) => openStore(database).get('any'), { createTables: false }],
  ])('they are not created %s', async ([, prepare, options]) => {
    const database = await freshDatabase(kind);
    await prepare(database);
    const before = await schemaOf(database);
    const error = await rejectsWith('store_refused', named(openStore(database, options)).usingMode('m'));
    expect(error.message).toMatch(/add_agent_addresses.*harness_address_resources/);
    expect(await schemaOf(database)).toBe(before);
  });

  test('they fit under the longest table prefix', async () => {
    const session = named(openStore(await freshDatabase(kind), { prefix: 'p'.repeat(25) }));
    expect(await (await session.usingMode('m')).mode()).toBe('m');
  });
});
