import { HarnessError } from '../errors.js';

/** A participant has as many addresses as `maxAddressesPerParticipant` allows. */
export class AddressLimitExceeded extends HarnessError {
  declare readonly code: 'address_limit_exceeded';

  constructor() {
    super('address_limit_exceeded', 'A new address would exceed maxAddressesPerParticipant, so nothing was written.');
    this.name = 'AddressLimitExceeded';
  }
}

/** A store's locks may not exclude everyone who shares its contents. */
export class IndexLockScopeUnsupported extends HarnessError {
  declare readonly code: 'index_lock_scope_unsupported';

  constructor() {
    super(
      'index_lock_scope_unsupported',
      'A named agent or a ParticipantRef needs stores that have lockScope() and sharingScope(), with the first no narrower than the second.',
    );
    this.name = 'IndexLockScopeUnsupported';
  }
}

/** A change to a participant's index has been started and not finished. */
export class IndexRecoveryRequired extends HarnessError {
  declare readonly code: 'index_recovery_required';

  constructor() {
    super(
      'index_recovery_required',
      "A change to this participant's address index is unfinished. Call recover() first.",
    );
    this.name = 'IndexRecoveryRequired';
  }
}
