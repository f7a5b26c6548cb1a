<?php

declare(strict_types=1);

namespace Prism\Harness\Native\Queue;

use JsonException;
use Prism\Harness\Native\UnmappableValue;
use stdClass;

/** A job as it stood when it was read. JSON objects are associative arrays. */
final class Job
{
    /** By the number of a job's stage. */
    public const STATES = ['todo', 'todo', 'claimed', 'todo', 'done', 'failed'];

    /** @param string $state todo, claimed, done or failed */
    public function __construct(
        public readonly string $id,
        public readonly string $state,
        public readonly mixed $payload,
        public readonly int $attempt,
        public readonly mixed $result,
        public readonly ?string $error,
    ) {
    }

    /** @internal */
    public static function fromRow(stdClass $row): self
    {
        $id = (string) $row->id;
        $hasStarted = preg_match('/:s/', (string) $row->claim) === 1;
        try {
            $payload = json_decode((string) $row->payload, true, flags: JSON_THROW_ON_ERROR);
            $result = json_decode((string) ($row->result ?? 'null'), true, flags: JSON_THROW_ON_ERROR);
        } catch (JsonException $cause) {
            throw new UnmappableValue("The payload or the result of the job [{$id}] is not JSON.", 0, $cause);
        }

        return new self(
            $id,
            self::STATES[(int) $row->stage] ?? 'failed',
            $payload,
            (int) $row->spent + (int) $hasStarted,
            $result,
            $row->error === null ? null : (string) $row->error,
        );
    }
}
