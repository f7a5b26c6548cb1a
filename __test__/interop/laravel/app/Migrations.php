<?php

declare(strict_types=1);

namespace App;

use Illuminate\Database\Schema\Blueprint;
use Illuminate\Database\Schema\Builder;

/** The harness's tables, as of any of its numbered migrations. */
final class Migrations
{
    public static function run(Builder $schema, int $through): void
    {
        $schema->create('harness_session_state', static function (Blueprint $table): void {
            $table->string('key')->primary();
            $table->json('payload');
            $table->timestamp('expires_at')->nullable()->index();
            $table->timestamps();
        });
        $schema->create('harness_threads', static fn (Blueprint $table) => self::threads($table, $through));
        $schema->create('harness_thread_messages', static fn (Blueprint $table) => self::messages($table, $through));
        if ($through >= 6) {
            self::addressIndex($schema);
        }
    }

    private static function addressIndex(Builder $schema): void
    {
        $schema->create('harness_address_heads', static function (Blueprint $table): void {
            $table->string('participant_key', 64)->primary();
            $table->unsignedBigInteger('address_count')->default(0);
        });
        $schema->create('harness_addresses', static function (Blueprint $table): void {
            $table->string('address_key', 64)->primary();
            $table->string('agent_id', 64)->nullable();
            foreach (['participant_type', 'participant_id'] as $name) {
                $table->text($name)->nullable();
            }
            $table->string('participant_key', 64);
            $table->unsignedBigInteger('position');
            $table->text('scope');
            $table->unique(['participant_key', 'position'], 'harness_addresses_position');
        });
        $schema->create('harness_address_resources', static function (Blueprint $table): void {
            $table->string('resource_key', 64)->primary();
            $table->string('address_key', 64);
            foreach (['slot', 'kind'] as $name) {
                $table->string($name, 16);
            }
            $table->text('store_key');
            $table->foreign('address_key')->references('address_key')->on('harness_addresses')->cascadeOnDelete();
        });
    }

    private static function threads(Blueprint $table, int $through): void
    {
        $table->id();
        $table->nullableMorphs('participant', 'threads_participant');
        $table->string('scope')->index();
        $table->string('title')->nullable();
        $table->json('metadata')->nullable();
        $table->timestamps();
        if ($through >= 2) {
            $table->foreignId('parent_thread_id')->nullable()->constrained('harness_threads')->nullOnDelete();
            $table->string('root_run_id')->nullable()->index();
        }
        if ($through >= 4) {
            $table->timestamp('retired_at')->nullable();
        }
        if ($through >= 5) {
            $table->string('live_key', 64)->nullable()->unique('harness_threads_unique_live_key');
        }
        if ($through >= 6) {
            $table->string('agent_id', 64)->nullable()->index();
            $table->string('participant_ref_type')->nullable();
            $table->string('participant_ref_id')->nullable();
            $table->string('address_key', 64)->nullable()->index();
        }
    }

    private static function messages(Blueprint $table, int $through): void
    {
        $table->id();
        $table->foreignId('thread_id')->constrained('harness_threads')->cascadeOnDelete();
        $table->unsignedInteger('position');
        $table->string('type');
        $table->json('payload');
        $table->timestamps();
        $table->unique(['thread_id', 'position']);
        $table->index(['thread_id', 'type']);
        if ($through >= 2) {
            $table->string('run_id')->nullable()->index();
        }
        if ($through >= 8) {
            $table->boolean('harness_written')->default(false);
        }
    }
}
