<?php

declare(strict_types=1);

namespace Prism\Harness\Native\Json;

use Closure;
use JsonException;

/**
 * JavaScript can store half an emoji, which PHP's decoder refuses and UTF-8 cannot hold. PHP code sees
 * U+FFFD and an invisible, unassigned code point that says which half it was, so a rewrite restores it.
 */
final class Surrogates
{
    /** Whole pairs and other escapes are stepped over, so an escaped backslash never starts a match. */
    private const LONE_ESCAPE = <<<'REGEX'
        / \\u (?i: d[89ab][0-9a-f]{2} ) \\u (?i: d[c-f][0-9a-f]{2} ) (*SKIP)(*FAIL)
        | \\u ( (?i: d[89a-f][0-9a-f]{2} ) )
        | \\. (*SKIP)(*FAIL)
        /x
        REGEX;

    /** U+FFFD and the first two bytes of U+E0800 to U+E0FFF. The last two carry the surrogate's low twelve bits. */
    private const STAND_IN = "\u{FFFD}\xF3\xA0";

    public static function hide(string $json): string
    {
        return self::replace(self::LONE_ESCAPE, $json, static function (array $match): string {
            $unit = intval($match[1], 16);

            return self::STAND_IN . chr(0x80 | ($unit >> 6 & 0x3F)) . chr(0x80 | ($unit & 0x3F));
        });
    }

    public static function restore(string $json): string
    {
        return self::replace(
            '/' . self::STAND_IN . '([\xA0-\xBF])([\x80-\xBF])/',
            $json,
            static fn (array $match): string
                => sprintf('\ud%03x', (ord($match[1]) & 0x3F) << 6 | (ord($match[2]) & 0x3F)),
        );
    }

    /** @param Closure(array<array-key, string>): string $replacement */
    private static function replace(string $pattern, string $json, Closure $replacement): string
    {
        return preg_replace_callback($pattern, $replacement, $json) ?? throw new JsonException(preg_last_error_msg());
    }
}
