<?php

declare(strict_types=1);

namespace Prism\Harness\Native;

use RuntimeException;

/** A stored value is damaged, or a new one cannot be stored. The file is left as it was. */
final class UnmappableValue extends RuntimeException
{
}
