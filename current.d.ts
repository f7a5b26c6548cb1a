export * from './dist/types/current.js';

// Merges with Node's or the DOM's declaration, so that a consumer needs neither.
declare global {
  interface AbortSignal {}
}
