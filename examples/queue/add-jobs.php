<?php

declare(strict_types=1);

// Stands in for a Laravel app. It stores each question and its job in one transaction, and prints the answers.
// In an app, Composer loads the classes and DB::connection() is the connection.

use Illuminate\Database\Capsule\Manager;
use Prism\Harness\Native\Queue\JobQueue;

require_once 'Illuminate/Database/autoload.php';
foreach (['Time', 'Queue/Job', 'Queue/NewJob', 'Queue/JobQueue'] as $class) {
    require_once __DIR__ . "/../../php/src/{$class}.php";
}

$manager = new Manager();
$manager->addConnection(['driver' => 'sqlite', 'database' => $argv[1]]);
$database = $manager->getConnection();
$database->statement('CREATE TABLE questions (id integer PRIMARY KEY, customer integer, text text)');
$queue = new JobQueue($database, 'questions');

$jobs = [];
foreach ([[7, 'Where is order 1017?'], [8, 'Can I pay by invoice?'], [7, 'And order 1018?']] as [$customer, $text]) {
    $jobs[] = $database->transaction(static function () use ($database, $queue, $customer, $text) {
        $question = $database->table('questions')->insertGetId(['customer' => $customer, 'text' => $text]);
        // This is what the PHP harness's $session->key() gives. One customer's turns then run in order.
        $session = 'session:' . substr(sha1('Customer'), 0, 12) . ":{$customer}:support";

        return $queue->add(['customer' => $customer, 'text' => $text], id: "question-{$question}", group: $session);
    });
}

foreach ($jobs as $job) {
    while (in_array($job->state, ['todo', 'claimed'], true)) {
        usleep(20_000);
        $job = $queue->find($job->id);
    }
    echo "{$job->id} is {$job->state} at attempt {$job->attempt}: ", $job->result ?? $job->error, "\n";
}
