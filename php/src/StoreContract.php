<?php

declare(strict_types=1);

namespace Prism\Harness\Native;

use Prism\Harness\Contracts\FencedSessionStore;
use Prism\Harness\Contracts\HeldSessionLocks;
use Prism\Harness\Contracts\SessionStore;

// The richest store contract that the installed release of prism-harness has.
// phpcs:disable PSR1.Classes.ClassDeclaration.MultipleClasses -- only one of the three is ever declared
if (interface_exists(HeldSessionLocks::class)) {
    interface StoreContract extends HeldSessionLocks
    {
    }
} elseif (interface_exists(FencedSessionStore::class)) {
    interface StoreContract extends FencedSessionStore
    {
    }
} else {
    interface StoreContract extends SessionStore
    {
    }
}
