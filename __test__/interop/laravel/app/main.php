<?php

declare(strict_types=1);

// A stand-in for a Laravel app that uses the PHP harness. Its one argument is its settings, as JSON.

foreach (['Support', 'Container', 'Events', 'Database', 'Redis'] as $component) {
    require_once "Illuminate/{$component}/autoload.php";
}
require_once 'Ramsey/Uuid/autoload.php';

spl_autoload_register(static function (string $class): void {
    if (str_starts_with($class, 'App\\')) {
        require __DIR__ . strtr(substr($class, 3), '\\', '/') . '.php';
    } elseif (str_starts_with($class, 'Prism\\Harness\\Native\\')) {
        require __DIR__ . '/../../../../php/src' . strtr(substr($class, 20), '\\', '/') . '.php';
    }
});

// As in Laravel, a warning is an exception and a deprecation is not.
error_reporting(E_ALL & ~E_DEPRECATED);
set_error_handler(static function (int $level, string $message, string $file, int $line): bool {
    return error_reporting() & $level ? throw new ErrorException($message, 0, $level, $file, $line) : true;
});

$settings = json_decode($argv[1], true, flags: JSON_THROW_ON_ERROR);
date_default_timezone_set($settings['timezone']);
(new App\Worker($settings))->serve();
