<?php

declare(strict_types=1);

namespace Prism\Harness\Native\Queue;

use Illuminate\Database\Connection;
use InvalidArgumentException;
use Prism\Harness\Native\Time;
use Prism\Harness\Native\UnmappableValue;
use RuntimeException;
use stdClass;

/**
 * Adds jobs for Node workers, and reads their results. It uses the app's own connection, so a job that is added
 * inside a transaction exists only if that commits. docs/format.md describes the rows.
 */
final class JobQueue
{
    private const FORMAT_VERSION = 1;

    private const READY = 0;
    private const DELAYED = 1;
    private const WAITING = 3;

    /** The sort key that asks a worker to look whether the job's group has a head. */
    private const INCOMING = 0;

    private readonly string $driver;
    private bool $isVersionChecked = false;

    public function __construct(private readonly Connection $database, public readonly string $name)
    {
        NewJob::checkName("A queue's name", $name, 100);
        $this->driver = match ($database->getDriverName()) {
            'pgsql' => 'pgsql',
            'mysql', 'mariadb' => 'mysql',
            'sqlite' => 'sqlite',
            default => throw new InvalidArgumentException('A queue needs PostgreSQL, MySQL, MariaDB or SQLite.'),
        };
    }

    /** Adding an id that the queue still has gives the first job, and changes nothing. */
    public function add(
        mixed $payload,
        ?string $id = null,
        float $delaySeconds = 0,
        int $priority = 0,
        int $attempts = 3,
        float $backoffSeconds = 1,
        ?string $group = null,
    ): Job {
        $job = new NewJob($payload, $id, $delaySeconds, $priority, $attempts, $backoffSeconds, $group);

        return $this->adding(fn (): Job => $this->insert($job));
    }

    /**
     * Adds all of the jobs or none, in order.
     *
     * @param list<NewJob> $jobs
     * @return list<Job>
     */
    public function addMany(array $jobs): array
    {
        return $this->adding(fn (): array => array_map($this->insert(...), $jobs));
    }

    public function find(string $id): ?Job
    {
        NewJob::checkName('id', $id, 255);
        $this->checkVersion();

        return $this->select($id);
    }

    /**
     * @template T
     * @param callable(): T $insert
     * @return T
     */
    private function adding(callable $insert): mixed
    {
        /** @var T $added */
        $added = $this->database->transaction(function () use ($insert): mixed {
            // On SQLite, a transaction that reads before it writes fails if a worker is writing, and does not wait.
            $added = $insert();
            $this->checkVersion();
            if ($this->driver === 'pgsql') {
                $this->database->statement("SELECT pg_notify('harness_wake', ?)", [$this->name]);
            }

            return $added;
        });
        if ($this->driver === 'sqlite') {
            $this->wakeSqliteWorkers();
        }

        return $added;
    }

    private function insert(NewJob $job): Job
    {
        // On MySQL, an insert that meets its id locks that job until the app commits, which would hold up its worker.
        $first = $this->driver === 'mysql' && $job->hasOwnId ? $this->select($job->id) : null;
        if ($first !== null) {
            return $first;
        }

        $delay = (int) ceil($job->delaySeconds * 1000);
        $due = $delay > 0 ? "{$this->now()} + {$delay}" : '0';
        [$stage, $sortKey, $runAt] = match (true) {
            $job->group !== null => [self::WAITING, self::INCOMING, $due],
            $delay > 0 => [self::DELAYED, $due, 0],
            default => [self::READY, -$job->priority, 0],
        };
        $backoff = (int) ceil($job->backoffSeconds * 1000);
        $unlessPresent = $this->driver === 'mysql' ? 'ON DUPLICATE KEY UPDATE spent = spent' : 'ON CONFLICT DO NOTHING';
        $inserted = $this->database->affectingStatement(
            "INSERT INTO {$this->table('harness_jobs')}
             (queue, id, group_key, payload, priority, attempts, backoff_ms, stage, sort_key, run_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, {$stage}, {$sortKey}, {$runAt}) {$unlessPresent}",
            [$this->name, $job->id, $job->group, $job->payload, $job->priority, $job->attempts, $backoff],
        );

        // Only a locking read sees a job that was committed after a MySQL transaction began.
        $first = $inserted > 0 ? null : $this->select($job->id, $this->driver === 'mysql' ? 'FOR UPDATE' : '');

        return $first ?? new Job($job->id, 'todo', json_decode($job->payload, true), 0, null, null);
    }

    private function select(string $id, string $lock = ''): ?Job
    {
        // PostgreSQL might otherwise read the whole queue through the index of its order.
        $queue = $this->driver === 'pgsql' ? "queue || ''" : 'queue';
        $row = $this->selectFromPrimary(
            "SELECT id, stage, claim, spent, payload, result, error FROM {$this->table('harness_jobs')}
             WHERE id = ? AND {$queue} = ? {$lock}",
            [$id, $this->name],
        );

        return $row === null ? null : Job::fromRow($row);
    }

    private function checkVersion(): void
    {
        if ($this->isVersionChecked) {
            return;
        }
        $row = $this->selectFromPrimary("SELECT value FROM {$this->table('harness_job_meta')} WHERE name = 'version'");
        // A transaction that began before a worker made the tables does not see this row.
        $version = (int) ($row->value ?? self::FORMAT_VERSION);
        if ($version !== self::FORMAT_VERSION) {
            throw new UnmappableValue("The queues are in format {$version}, which this release does not know.");
        }
        $this->isVersionChecked = $row !== null;
    }

    /** @param list<string> $bindings */
    private function selectFromPrimary(string $sql, array $bindings = []): ?stdClass
    {
        /** @var stdClass|array<string, mixed>|null $row An app may change the fetch mode. */
        $row = $this->database->selectOne($sql, $bindings, false);

        return $row === null ? null : (object) (array) $row;
    }

    /** With the connection's prefix. */
    private function table(string $name): string
    {
        return $this->database->getQueryGrammar()->wrapTable($name);
    }

    /** The server's time in epoch milliseconds, whatever the session's zone. */
    private function now(): string
    {
        return match ($this->driver) {
            'pgsql' => '(extract(epoch FROM statement_timestamp()) * 1000)::int8',
            'mysql' => "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000",
            default => (string) (int) Time::now(),
        };
    }

    /** Idle workers keep a file beside the database, and wake when it is removed. */
    private function wakeSqliteWorkers(): void
    {
        $path = realpath($this->database->getDatabaseName());
        $wake = static fn (): bool => $path !== false && @unlink("{$path}-wake");
        if ($this->database->transactionLevel() === 0) {
            $wake();

            return;
        }
        try {
            $this->database->afterCommit($wake);
        } catch (RuntimeException) {
            // Outside Laravel a connection may have no such callbacks. Workers then find the job within a second.
            return;
        }
    }
}
