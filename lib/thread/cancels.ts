// Cancelled runs are listed under `<session key>:cancel` in the durable store, which is where PHP lists them.
// A turn is over once any run that has had a part in it is listed.
import { isJsonObject, type JsonObject } from '../json.js';

/** Reads the payload of that key. @internal */
export type ReadCancels = () => Promise<JsonObject | null>;

/** @internal */
export async function isAnyCancelled(runIds: readonly string[], read: ReadCancels): Promise<boolean> {
  if (runIds.length === 0) return false;
  const runs = (await read())?.runs;
  return isJsonObject(runs) && runIds.some((id) => Object.hasOwn(runs, id));
}
