// The build puts a value in place of this name, once for the command of each package.
declare const BUILT_WITH_LOCKS: 'file' | 'directory';

/** The form of lock that the package's own file stores take unless told otherwise. */
export const DEFAULT_LOCKS = BUILT_WITH_LOCKS;
