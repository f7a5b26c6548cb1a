<?php

declare(strict_types=1);

namespace Prism\Harness\Native\Queue;

use InvalidArgumentException;
use JsonException;

/** A job to add. Its defaults and limits are those of src/rules/queue/input.rs. */
final class NewJob
{
    private const MOST_BYTES = 8 << 20;
    private const MOST_DEPTH = 511;
    private const MOST_SECONDS = 3_155_760_000;

    public readonly string $id;
    public readonly bool $hasOwnId;
    /** JSON text. */
    public readonly string $payload;

    public function __construct(
        mixed $payload,
        ?string $id = null,
        public readonly float $delaySeconds = 0,
        public readonly int $priority = 0,
        public readonly int $attempts = 3,
        public readonly float $backoffSeconds = 1,
        public readonly ?string $group = null,
    ) {
        $this->id = $id ?? self::newId();
        $this->hasOwnId = $id !== null;
        $this->payload = self::encode($payload);
        self::checkName('id', $this->id, 255);
        if ($group !== null) {
            self::checkName('group', $group, 255);
        }
        self::checkRange('delaySeconds', $delaySeconds, 0, self::MOST_SECONDS);
        self::checkRange('priority', $priority, -1_000_000_000, 1_000_000_000);
        self::checkRange('attempts', $attempts, 1, 1_000_000);
        self::checkRange('backoffSeconds', $backoffSeconds, 0, self::MOST_SECONDS);
    }

    /** @internal */
    public static function checkName(string $what, string $name, int $longest): void
    {
        if (preg_match("/\\A[^\\x00]{1,{$longest}}\\z/u", $name) !== 1) {
            throw new InvalidArgumentException("{$what} must be 1 to {$longest} characters of UTF-8, with no NUL.");
        }
    }

    private static function checkRange(string $what, int|float $number, int $least, int $most): void
    {
        if (is_nan((float) $number) || $number < $least || $number > $most) {
            throw new InvalidArgumentException("{$what} must be from {$least} to {$most}.");
        }
    }

    private static function encode(mixed $payload): string
    {
        try {
            $json = json_encode($payload, JSON_THROW_ON_ERROR | JSON_UNESCAPED_SLASHES, self::MOST_DEPTH);
        } catch (JsonException $cause) {
            throw new InvalidArgumentException("A job's payload must be JSON: {$cause->getMessage()}.", 0, $cause);
        }
        if (strlen($json) > self::MOST_BYTES) {
            throw new InvalidArgumentException("A job's payload may take 8 MiB as JSON.");
        }

        return $json;
    }

    /** A version 7 UUID. Ids that rise with time go to the end of the index, however large it is. */
    private static function newId(): string
    {
        return sprintf(
            '%s-7%03x-%04x-%s',
            substr_replace(sprintf('%012x', (int) (microtime(true) * 1000)), '-', 8, 0),
            random_int(0, 0xFFF),
            random_int(0x8000, 0xBFFF),
            bin2hex(random_bytes(6)),
        );
    }
}
