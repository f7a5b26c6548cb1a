<?php

declare(strict_types=1);

namespace App;

use Illuminate\Database\Connection;
use Illuminate\Database\Query\Builder;

/** The three index tables, through the queries that the harness makes. */
final class AddressIndex
{
    public function __construct(private readonly Connection $database)
    {
    }

    public function add(Address $address): void
    {
        if (!$this->has($address)) {
            $this->database->transaction(fn () => $this->addUnderLock($address));
        }
    }

    public function addResource(Address $address, string $slot, string $kind, string $key): void
    {
        $this->add($address);
        $this->database->table('harness_address_resources')->insertOrIgnore([
            'resource_key' => Address::hashOf([$address->indexKey(), $slot, $kind, $key]),
            'address_key' => $address->indexKey(),
            'store_key' => $key,
            ...compact('slot', 'kind'),
        ]);
    }

    /** A list if the positions have no gaps. */
    public function scopesByPosition(Address $address): array
    {
        $own = $this->addresses()->where('participant_key', $address->participantKey());

        return $own->orderBy('position')->pluck('scope', 'position')->all();
    }

    private function addUnderLock(Address $address): void
    {
        $participant = ['participant_key' => $address->participantKey()];
        $this->heads()->insertOrIgnore([...$participant, 'address_count' => 0]);
        $position = (int) $this->heads()->where($participant)->lockForUpdate()->value('address_count');
        if ($this->has($address)) {
            return;
        }
        $this->addresses()->insert([
            ...$participant,
            'position' => $position,
            'address_key' => $address->indexKey(),
            'participant_type' => $address->type,
            'participant_id' => $address->id,
            'scope' => $address->scope,
            'agent_id' => $address->agent,
        ]);
        $this->heads()->where($participant)->update(['address_count' => $position + 1]);
    }

    private function has(Address $address): bool
    {
        return $this->addresses()->where('address_key', $address->indexKey())->exists();
    }

    private function heads(): Builder
    {
        return $this->database->table('harness_address_heads');
    }

    private function addresses(): Builder
    {
        return $this->database->table('harness_addresses');
    }
}
