/** An object of this many levels, of which the innermost is empty. */
export const nested = (levels) => JSON.parse(`${'{"in":'.repeat(levels - 1)}{}${'}'.repeat(levels - 1)}`);

/** A key's file, written without this package. */
export const documentText = (key, payload, expiresAt = null) => JSON.stringify({ key, payload, expires_at: expiresAt });
