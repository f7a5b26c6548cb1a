<?php

declare(strict_types=1);

namespace Prism\Harness\Native\Lock;

use Prism\Harness\Native\Time;

/** A lock file's content: when it expires, and a newline to show that the write was whole. */
final class Stamp
{
    /** Thirteen digits always, so that a renewal overwrites the last stamp exactly. */
    public static function render(float $expiry): string
    {
        return sprintf("%013.0F\n", min($expiry, 9_999_999_999_999));
    }

    /** Whole milliseconds, or Python's fractional seconds. */
    public static function parse(string $content): ?float
    {
        return preg_match('/\A(\d+\.?\d*|\.\d+)\r*\n\z/', $content, $match) === 1
            ? Time::fromEitherUnit(floatval($match[1]))
            : null;
    }
}
