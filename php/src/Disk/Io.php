<?php

declare(strict_types=1);

namespace Prism\Harness\Native\Disk;

use Closure;

/** PHP's file functions, with exceptions in place of warnings and no cached answers. */
final class Io
{
    /**
     * A warning is a failure even beside a result, which is how PHP reports a short read or write.
     *
     * @template T
     * @param Closure(): (T|false) $call
     * @return T
     * @throws IoFailure
     */
    public static function must(string $path, Closure $call): mixed
    {
        set_error_handler(
            static fn (int $level, string $warning): never => throw new IoFailure("{$path}: {$warning}"),
            E_WARNING | E_NOTICE,
        );
        try {
            $result = $call();
        } finally {
            restore_error_handler();
        }

        return $result === false ? throw new IoFailure("{$path}: the file system reported a failure") : $result;
    }

    /**
     * Null if the call fails with one of the expected errnos.
     *
     * @template T
     * @param list<int> $expected
     * @param Closure(): (T|false) $call
     * @return T|null
     */
    public static function unless(array $expected, string $path, Closure $call): mixed
    {
        try {
            return self::must($path, $call);
        } catch (IoFailure $failure) {
            return array_filter($expected, $failure->is(...)) === [] ? throw $failure : null;
        }
    }

    /**
     * Null if the call fails for any reason.
     *
     * @template T
     * @param Closure(): (T|false) $call
     * @return T|null
     */
    public static function attempt(Closure $call): mixed
    {
        try {
            return self::must('', $call);
        } catch (IoFailure) {
            return null;
        }
    }

    /** @return array<array-key, int>|null */
    public static function lstat(string $path): ?array
    {
        // The realpath cache goes too: it remembers whether a path is a directory, and a lock can be either.
        clearstatcache(true, $path);

        return self::attempt(static fn () => lstat($path));
    }

    /** @param array<array-key, int> $stat */
    public static function isFile(array $stat): bool
    {
        return ($stat['mode'] & 0o170000) === 0o100000;
    }

    /** @param array<array-key, int> $stat */
    public static function isDirectory(array $stat): bool
    {
        return ($stat['mode'] & 0o170000) === 0o040000;
    }
}
