<?php

declare(strict_types=1);

namespace App;

use Illuminate\Database\Connection;
use Prism\Harness\Native\Queue\JobQueue;
use Prism\Harness\Native\Queue\NewJob;

/** What an app does with the composer package's queue. */
final class Jobs
{
    private readonly JobQueue $queue;

    public function __construct(private readonly Connection $database)
    {
        $this->queue = new JobQueue($database, 'mail');
    }

    public function run(string $command, mixed $argument = null): mixed
    {
        return match ($command) {
            'begin' => $this->database->beginTransaction(),
            'commit' => $this->database->commit(),
            'rollBack' => $this->database->rollBack(),
            'add' => $this->queue->add(...$argument),
            'addMany' => $this->queue->addMany(array_map(static fn (array $job) => new NewJob(...$job), $argument)),
            'find' => $this->queue->find($argument),
        };
    }
}
