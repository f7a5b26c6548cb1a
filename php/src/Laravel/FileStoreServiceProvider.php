<?php

declare(strict_types=1);

namespace Prism\Harness\Native\Laravel;

use Illuminate\Support\ServiceProvider;
use Prism\Harness\Sessions\SessionStoreManager;

/** Adds the `file` driver. The harness has no hook for new drivers, so its manager is wrapped. */
final class FileStoreServiceProvider extends ServiceProvider
{
    public function register(): void
    {
        $this->app->extend(
            SessionStoreManager::class,
            static fn (SessionStoreManager $manager): SessionStoreManager => new FileStoreManager($manager),
        );
    }
}
