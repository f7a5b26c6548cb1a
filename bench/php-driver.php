<?php

// For each line of input, runs a batch of one operation and prints its last result.

declare(strict_types=1);

use Prism\Harness\Native\FileSessionStore;

// It also loads stand-ins for the harness's contracts, which the driver implements.
require __DIR__ . '/../__test__/fleet/workers/php/autoload.php';

$job = json_decode($argv[1], true, flags: JSON_THROW_ON_ERROR);
$store = new FileSessionStore($job['directory'], $job['sync']);
$operation = match ($job['operation']) {
    'get' => fn () => $store->get('key'),
    'put' => fn () => $store->put('key', $job['value']),
    'withLock' => fn () => $store->withLock('key', fn () => $job['value']),
};

while (fgets(STDIN) !== false) {
    for ($done = 0; $done < $job['batch']; $done++) {
        $result = $operation();
    }
    echo json_encode($result), "\n";
}
