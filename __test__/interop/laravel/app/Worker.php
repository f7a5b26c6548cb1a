<?php

declare(strict_types=1);

namespace App;

use App\Stores\FencedDatabaseStore;
use App\Stores\LegacyDatabaseStore;
use App\Stores\RedisStore;
use App\Stores\Store;
use Illuminate\Database\Capsule\Manager;
use Illuminate\Database\Connection;
use Illuminate\Redis\RedisManager;

/** Answers one command a line, on behalf of one session. */
final class Worker
{
    private const PATIENCE_SECONDS = 300;

    private readonly Connection $database;
    private readonly Store $store;
    private readonly Address $address;
    private readonly string $session;

    public function __construct(private readonly array $settings)
    {
        $this->address = new Address(...$settings['address']);
        $this->session = $this->address->sessionKey();
        if ($settings['store'] === 'redis') {
            $redis = new RedisManager(null, 'phpredis', ['default' => $settings['connection']]);
            $this->store = new RedisStore($redis->connection());

            return;
        }
        $manager = new Manager();
        $manager->addConnection($settings['connection']);
        $this->database = $manager->getConnection();
        $this->store = match ($settings['store']) {
            'legacy' => new LegacyDatabaseStore($this->database),
            'fenced' => new FencedDatabaseStore($this->database),
        };
    }

    public function serve(): void
    {
        while (($line = fgets(STDIN)) !== false) {
            [$command, $arguments] = json_decode($line, true, 1000, JSON_THROW_ON_ERROR);
            if ($command === 'unlock') {
                return;
            }
            try {
                $this->reply(['value' => $this->$command(...$arguments)]);
            } catch (\Throwable $error) {
                $this->reply(['code' => class_basename($error), 'message' => $error->getMessage()]);
            }
        }
    }

    private function jobs(string $command, mixed $argument = null): mixed
    {
        return (new Jobs($this->database))->run($command, $argument);
    }

    private function migrate(int $through): void
    {
        Migrations::run($this->database->getSchemaBuilder(), $through);
    }

    private function get(string $suffix): ?array
    {
        return $this->store->get("{$this->session}:{$suffix}");
    }

    private function put(string $suffix, array $payload, ?int $ttlSeconds = null): void
    {
        $key = "{$this->session}:{$suffix}";
        if ($this->address->isIndexed()) {
            $slot = $suffix === 'ephemeral' ? 'ephemeral' : 'durable';
            (new AddressIndex($this->database))->addResource($this->address, $slot, 'state', $key);
        }
        $this->store->put($key, $payload, $ttlSeconds);
    }

    /** Indexes another of this participant's scopes. */
    private function index(string $scope): void
    {
        $address = new Address(...array_replace($this->settings['address'], [2 => $scope]));
        (new AddressIndex($this->database))->add($address);
    }

    private function indexedScopes(): array
    {
        return (new AddressIndex($this->database))->scopesByPosition($this->address);
    }

    private function table(string $name): array
    {
        return $this->database->table($name)->get()->all();
    }

    /** The commands up to `unlock` run inside the session's lock. */
    private function lock(int $ttlSeconds, int $waitSeconds): void
    {
        $this->store->withLock($this->session, function (): void {
            $this->reply(['value' => null]);
            $this->serve();
        }, $ttlSeconds, $waitSeconds);
    }

    /** Adds one to a counter, in a way that loses updates unless the lock works. */
    private function count(int $waitSeconds): void
    {
        $this->store->withLock($this->session, function (): void {
            $count = $this->get('counter')['count'] ?? 0;
            usleep(2000);
            $this->put('counter', ['count' => $count + 1]);
        }, self::PATIENCE_SECONDS, $waitSeconds);
    }

    private function addTask(string $instruction): string
    {
        return $this->tasks()->add($instruction);
    }

    private function claim(string $worker): ?array
    {
        return $this->tasks()->claim($worker);
    }

    private function finish(string $id, string $worker): void
    {
        $this->tasks()->finish($id, $worker);
    }

    private function append(array ...$messages): int
    {
        return $this->thread()->append($messages);
    }

    private function retire(): void
    {
        $this->thread()->retire();
    }

    private function rows(): array
    {
        return $this->thread()->rows();
    }

    private function countRows(string $table): int
    {
        return $this->database->table($table)->count();
    }

    private function replay(): array
    {
        return array_map(Replay::message(...), $this->rows());
    }

    private function conversation(): array
    {
        return Replay::folded($this->replay());
    }

    private function openCalls(): array
    {
        return $this->turn()->openCalls();
    }

    private function park(array $tool, array $calls, array $offered): void
    {
        $this->turn()->park($calls, $offered, $this->tool(...$tool));
    }

    private function answer(string $id, bool $approved): void
    {
        $this->turn()->answer($id, $approved);
    }

    /** Takes no lock, as if it had lost it. */
    private function resume(array $tool, bool $isStreamed, array $nextCalls): void
    {
        $this->turn()->resume($this->tool(...$tool), $isStreamed, $nextCalls);
    }

    /** The tool adds a line to `$log`, and inside the call for the order `$hangsAt` waits to be killed. */
    private function tool(string $log, ?int $hangsAt = null): \Closure
    {
        return function (array $call) use ($log, $hangsAt): string {
            $order = $call['arguments']['order'] ?? 0;
            file_put_contents($log, "php {$order}\n", FILE_APPEND);
            if ($order === $hangsAt) {
                $this->reply(['value' => 'inside the call']);
                sleep(self::PATIENCE_SECONDS);
            }

            return "{$call['name']} ok";
        };
    }

    /** Spares a test the wait for a dead worker's term to end. */
    private function expireLocks(): void
    {
        $this->database->table('harness_session_state')->where('key', 'like', 'lock:%')->delete();
    }

    private function turn(): Turn
    {
        return new Turn($this->thread(), $this->store, "{$this->session}:ephemeral");
    }

    private function tasks(): TaskList
    {
        return new TaskList($this->store, "{$this->session}:tasks");
    }

    private function thread(): Thread
    {
        return new Thread($this->database, $this->address);
    }

    private function reply(array $reply): void
    {
        echo json_encode($reply, JSON_THROW_ON_ERROR | JSON_INVALID_UTF8_SUBSTITUTE, 1000), "\n";
    }
}
