<?php

declare(strict_types=1);

namespace App;

use Illuminate\Database\Connection;
use Illuminate\Database\Query\Builder;
use Illuminate\Database\QueryException;

/** The live thread at an address, through the queries that the harness's model makes. */
final class Thread
{
    private readonly array $identity;
    private readonly array $columns;

    public function __construct(private readonly Connection $database, private readonly Address $address)
    {
        $this->columns = array_flip($database->getSchemaBuilder()->getColumnListing('harness_threads'));
        $this->identity = array_intersect_key([
            ...$address->columns(),
            'live_key' => $address->liveKey(),
            'retired_at' => null,
        ], $this->columns);
    }

    /** Each message is a `type` and the members of a payload. Gives the last position. */
    public function append(array $messages, bool $byRuntime = false, ?string $runId = null): int
    {
        $id = $this->findOrCreate();
        $mark = $byRuntime && $this->keepsMarks() ? ['harness_written' => true] : [];
        $mark += $runId === null ? [] : ['run_id' => $runId];

        return $this->database->transaction(function () use ($id, $messages, $mark): int {
            $this->threads()->where('id', $id)->lockForUpdate()->first();
            $position = (int) $this->messages()->where('thread_id', $id)->max('position');
            foreach ($messages as $message) {
                $this->messages()->insert([
                    'thread_id' => $id,
                    'position' => ++$position,
                    'type' => $message['type'],
                    'payload' => json_encode(array_diff_key($message, ['type' => true])),
                    ...self::stamps('created_at', 'updated_at'),
                    ...$mark,
                ]);
            }

            return $position;
        });
    }

    public function remove(array $positions): void
    {
        $this->messages()->where('thread_id', $this->findOrCreate())->whereIn('position', $positions)->delete();
    }

    /** The release that adds the column also records a call's start. */
    public function keepsMarks(): bool
    {
        return $this->database->getSchemaBuilder()->hasColumn('harness_thread_messages', 'harness_written');
    }

    public function rows(): array
    {
        return $this->messages()->where('thread_id', $this->findOrCreate())->orderBy('position')->get()->all();
    }

    public function retire(): void
    {
        $changes = array_intersect_key(['live_key' => null, ...self::stamps('retired_at')], $this->columns);
        $this->threads()->where('id', $this->findOrCreate())->update($changes);
    }

    private function findOrCreate(): int
    {
        $live = $this->threads()->where($this->identity)->orderByDesc('id');
        try {
            return (int) ($live->value('id') ?? $this->create());
        } catch (QueryException $error) {
            return (int) ($live->lockForUpdate()->value('id') ?? throw $error);
        }
    }

    private function create(): int
    {
        $row = [...$this->identity, ...self::stamps('created_at', 'updated_at')];
        if ($this->address->isIndexed()) {
            (new AddressIndex($this->database))->add($this->address);
            $row['address_key'] = $this->address->indexKey();
        }

        return $this->threads()->insertGetId($row);
    }

    private static function stamps(string ...$columns): array
    {
        return array_fill_keys($columns, date('Y-m-d H:i:s'));
    }

    private function threads(): Builder
    {
        return $this->database->table('harness_threads');
    }

    private function messages(): Builder
    {
        return $this->database->table('harness_thread_messages');
    }
}
