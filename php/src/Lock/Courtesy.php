<?php

declare(strict_types=1);

namespace Prism\Harness\Native\Lock;

/**
 * PHP cannot see the queue that Node waiters keep, and a loop that retakes a key at once would starve them and
 * everyone who polls. So a process that has just had a key stays off it for a moment as each second turns,
 * on the same clock by which Node workers leave their gap.
 */
final class Courtesy
{
    private const SECOND = 1_000_000_000;

    /** Longer than the 25 ms between two polls of the other ports. */
    private const GAP = 35_000_000;

    /** @var array<string, array{int, int}> When each lock was taken and released, for those released lately. */
    private static array $turns = [];

    public static function now(): int
    {
        return (int) hrtime(true);
    }

    public static function noteTurn(string $lock, int $takenAt): void
    {
        $now = self::now();
        unset(self::$turns[$lock]);
        self::$turns[$lock] = [$takenAt, $now];
        foreach (self::$turns as $oldest => [, $releasedAt]) {
            if ($now - $releasedAt < self::SECOND) {
                break;
            }
            unset(self::$turns[$oldest]);
        }
    }

    public static function standsBack(string $lock): bool
    {
        if (!isset(self::$turns[$lock])) {
            return false;
        }
        [$takenAt, $releasedAt] = self::$turns[$lock];
        $now = self::now();
        $secondTurnedAt = $now - $now % self::SECOND;

        return $now - $releasedAt < self::SECOND
            && $takenAt < $secondTurnedAt
            && $now < max($secondTurnedAt, $releasedAt) + self::GAP;
    }
}
