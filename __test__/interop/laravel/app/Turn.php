<?php

declare(strict_types=1);

namespace App;

use App\Stores\Store;

/**
 * The rows and the run state that the harness's runtime writes as it parks, answers and resumes a step. On tables
 * that keep no marks it is an earlier release, which neither writes nor reads them.
 *
 * Each `$tool` runs a call and gives its result.
 */
final class Turn
{
    private const GATED_TOOL = 'refund';
    private const INTERRUPTED = 'Tool call was interrupted, it may have run';

    private string $runId;

    public function __construct(
        private readonly Thread $thread,
        private readonly Store $store,
        private readonly string $stateKey,
    ) {
    }

    public function park(array $calls, array $offered, \Closure $tool): void
    {
        $this->beginRun();
        $this->takeStep([['type' => 'user', 'content' => 'Refund it']], $calls, $offered, $tool);
        $this->completeRun();
    }

    /** An answer is the application's row, not the runtime's, and is stored under the session's last run. */
    public function answer(string $id, bool $approved): void
    {
        $decision = ['approval_id' => $id, 'approved' => $approved, 'reason' => null];
        $row = self::batch(['tool_approval_responses' => [$decision]]);
        $this->thread->append([$row], runId: $this->lastRun()['id'] ?? null);
    }

    /**
     * A streamed decision goes on under the id of the last run, if that has ended. The results share one row, so a
     * crash loses those of the calls that had finished. `$nextCalls` are what the model then asks for.
     */
    public function resume(\Closure $tool, bool $isStreamed, array $nextCalls): void
    {
        $last = $this->lastRun();
        $this->beginRun($isStreamed && ($last['status'] ?? 'running') !== 'running' ? $last['id'] : null);

        $results = [];
        foreach (ParkedStep::ungatedCallsLeft($this->messages()) as $call) {
            $results[] = self::result($call, self::INTERRUPTED);
        }
        foreach ($this->openCalls() as $call) {
            if ($call['approved']) {
                $start = ['tool_call_id' => $call['id'], 'tool_name' => $call['name']];
                $this->mark('harness_started', $start + ['approval_id' => $call['approval_id']]);
            }
            $results[] = self::result($call, $call['approved'] ? $tool($call) : 'denied');
        }
        if ($results !== []) {
            $this->record(self::batch(['tool_results' => $results]));
        }
        if ($nextCalls !== []) {
            $this->takeStep([], $nextCalls, [], $tool);
        }
        $this->record(['type' => 'assistant', 'content' => 'done', 'tool_calls' => []]);
        $this->completeRun();
    }

    /** A call is over once it has a result, or a start on a row that a runtime wrote. */
    public function openCalls(): array
    {
        $started = array_column($this->starts(), 'tool_call_id');
        $open = ParkedStep::openCalls($this->messages());

        return array_values(array_filter($open, static fn (array $call) => !in_array($call['id'], $started, true)));
    }

    /** Nothing of a step is stored until its ungated calls have run. Until then a journal row stands for each. */
    private function takeStep(array $before, array $calls, array $offered, \Closure $tool): void
    {
        [$requests, $results, $journal] = [[], [], []];
        foreach ($calls as $call) {
            if ($call['name'] === self::GATED_TOOL) {
                $requests[] = $this->request($call);
                continue;
            }
            $journal[] = $this->mark('harness_journal', ['tool_name' => $call['name'], 'args' => $call['arguments']]);
            $results[] = self::result($call, $tool($call));
        }
        $step = ['type' => 'assistant', 'content' => '', 'tool_calls' => $calls, 'tool_approval_requests' => $requests];
        $this->thread->remove(array_filter($journal));
        $this->record(...[
            ...$before,
            $requests === [] ? $step : $step + ['harness_tool_names' => $offered],
            ...($results === [] ? [] : [self::batch(['tool_results' => $results])]),
        ]);
    }

    private function request(array $call): array
    {
        $digest = 'sha256:' . hash('sha256', json_encode((object) $call['arguments']));
        $binding = ['harness_call' => ['tool_name' => $call['name'], 'args_digest' => $digest]];

        return ['approval_id' => 'apr_' . bin2hex(random_bytes(16)), 'tool_call_id' => $call['id']]
            + ['arguments_format' => 1]
            + ($this->thread->keepsMarks() ? $binding : []);
    }

    private function starts(): array
    {
        $starts = [];
        foreach ($this->thread->rows() as $row) {
            $start = ($row->harness_written ?? false) ? json_decode($row->payload)->harness_started ?? null : null;
            $starts = $row->type === 'assistant' ? [] : [...$starts, $start];
        }

        return array_filter($starts);
    }

    /** The runtime's replay leaves out a start row that it believes. */
    private function messages(): array
    {
        $isShown = static fn (object $row) => !($row->harness_written ?? false)
            || !isset(json_decode($row->payload, true)['harness_started']);

        return array_map(Replay::message(...), array_filter($this->thread->rows(), $isShown));
    }

    private function lastRun(): ?array
    {
        return $this->store->get($this->stateKey)['run'] ?? null;
    }

    private function beginRun(?string $id = null): void
    {
        $this->runId = $id ?? 'run_' . bin2hex(random_bytes(12));
        $this->saveRun(['id' => $this->runId, 'status' => 'running', 'started_at' => date(DATE_ATOM)]);
    }

    private function completeRun(): void
    {
        $this->saveRun([...$this->lastRun() ?? [], 'status' => 'completed', 'finished_at' => date(DATE_ATOM)]);
    }

    private function saveRun(array $run): void
    {
        $this->store->put($this->stateKey, [...$this->store->get($this->stateKey) ?? [], 'run' => $run]);
    }

    /** Gives the row's position, or null in a release that has no marks. */
    private function mark(string $name, array $mark): ?int
    {
        return $this->thread->keepsMarks() ? $this->record(self::batch([$name => $mark])) : null;
    }

    private function record(array ...$messages): int
    {
        return $this->thread->append($messages, byRuntime: true, runId: $this->runId);
    }

    private static function result(array $call, string $text): array
    {
        $names = ['tool_call_id' => $call['id'], 'tool_name' => $call['name']];

        return $names + ['args' => $call['arguments'], 'result' => $text];
    }

    private static function batch(array $members): array
    {
        return ['type' => 'tool_result', 'tool_results' => [], 'tool_approval_responses' => [], ...$members];
    }
}
