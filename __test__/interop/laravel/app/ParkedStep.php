<?php

declare(strict_types=1);

namespace App;

/** The step at the end of a thread, and what PHP would do about its approvals. */
final class ParkedStep
{
    /** The calls that asked for approval and have no result, each with its `approval_id` and `approved`. */
    public static function openCalls(array $messages): array
    {
        $folded = Replay::folded($messages);
        $after = (end($folded)['type'] ?? null) === 'tool_result' ? array_pop($folded) : [];
        $step = array_pop($folded);
        $finished = array_column($after['results'] ?? [], 'tool_call_id');
        $decisions = array_column($after['decisions'] ?? [], 'approved', 'approval_id');
        // An approval belongs to the first step that used its id.
        $spent = array_column(array_merge(...array_column($folded, 'requests')), 'approval_id');
        $calls = array_column($step['calls'] ?? [], null, 'id');

        $open = [];
        foreach ($step['requests'] ?? [] as ['approval_id' => $approval, 'tool_call_id' => $call]) {
            if (!in_array($call, $finished, true) && !in_array($approval, $spent, true)) {
                $open[] = $calls[$call] + ['approval_id' => $approval, 'approved' => $decisions[$approval] ?? null];
            }
        }

        return $open;
    }

    /** The calls that have neither a request nor a result. */
    public static function ungatedCallsLeft(array $messages): array
    {
        $folded = Replay::folded($messages);
        $after = (end($folded)['type'] ?? null) === 'tool_result' ? array_pop($folded) : [];
        $step = array_pop($folded);
        $known = array_column([...$after['results'] ?? [], ...$step['requests'] ?? []], 'tool_call_id');

        return array_filter($step['calls'] ?? [], static fn (array $call) => !in_array($call['id'], $known, true));
    }
}
