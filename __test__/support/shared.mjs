import { resolve } from 'node:path';

/** A path in the optional folder of outside material that PRISM_SHARED names, or undefined without it. */
export function sharedPath(path) {
  return process.env.PRISM_SHARED ? resolve(process.env.PRISM_SHARED, path) : undefined;
}
