<?php

declare(strict_types=1);

namespace App;

/** The keys and columns that the harness derives from a participant, a scope and an agent. */
final class Address
{
    private const AS_JAVASCRIPT = JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_SLASHES | JSON_UNESCAPED_LINE_TERMINATORS;

    public function __construct(
        public readonly ?string $type,
        public readonly ?string $id,
        public readonly string $scope,
        public readonly ?string $agent = null,
        private readonly bool $isReference = false,
    ) {
    }

    public function isIndexed(): bool
    {
        return $this->agent !== null || $this->isReference;
    }

    public function sessionKey(): string
    {
        $unnamed = substr(sha1($this->type ?? ''), 0, 12) . ":{$this->id}:{$this->scope}";

        return 'session:' . ($this->agent === null ? $unnamed : $this->hashFor('session'));
    }

    public function liveKey(): string
    {
        return $this->agent === null ? self::hashOf([$this->type, $this->id, $this->scope]) : $this->hashFor('thread');
    }

    public function indexKey(): string
    {
        return $this->hashFor('address');
    }

    public function participantKey(): string
    {
        return self::hashOf([$this->type, $this->id]);
    }

    /** What a thread is looked up by, nulls included. */
    public function columns(): array
    {
        $columns = ['participant_type' => null, 'participant_id' => null, 'scope' => $this->scope];
        if ($this->isIndexed()) {
            $columns += ['participant_ref_type' => null, 'participant_ref_id' => null, 'agent_id' => $this->agent];
        }
        $prefix = $this->isReference ? 'participant_ref' : 'participant';

        return [...$columns, "{$prefix}_type" => $this->type, "{$prefix}_id" => $this->id];
    }

    public static function hashOf(array $members, int $flags = 0): string
    {
        return hash('sha256', json_encode($members, $flags));
    }

    private function hashFor(string $use): string
    {
        $members = ["prism-harness.{$use}.v1", $this->agent, $this->type, $this->id, $this->scope];

        return self::hashOf($members, self::AS_JAVASCRIPT);
    }
}
