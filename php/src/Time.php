<?php

declare(strict_types=1);

namespace Prism\Harness\Native;

/** Wall-clock time, in milliseconds since the Unix epoch. */
final class Time
{
    /** As milliseconds this is 1973 and as seconds it is the year 5138, so it tells the units apart. */
    private const SMALLEST_MILLIS = 1e11;

    public static function now(): float
    {
        return floor(microtime(true) * 1000);
    }

    /** Python stores seconds; everyone else stores milliseconds. */
    public static function fromEitherUnit(float $stored): float
    {
        return $stored < self::SMALLEST_MILLIS ? $stored * 1000 : $stored;
    }

    public static function after(int $seconds): float
    {
        $time = self::now() + $seconds * 1000.0;

        // A hugely negative ttl must not land among the times that are read back as seconds.
        return $time < self::SMALLEST_MILLIS ? 0.0 : $time;
    }
}
