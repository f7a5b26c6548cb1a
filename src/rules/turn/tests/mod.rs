//! Seeded property tests. Workers drive real reducers against one simulated store, with no lock at all, which is
//! the same as losing it at every point.

mod foreign_threads;
mod world;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::Result;
use crate::rules::Answer;
use crate::testing::{for_each_seed, pick};
use world::{Worker, World};

fn ask(question: &Value) -> Result<Value> {
    super::decide(&question.to_string()).map(value_of)
}

fn value_of(answer: Answer) -> Value {
    let Answer::Json(text) = answer else { panic!("an answer in pages") };
    serde_json::from_str(&text).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Runs a turn, answering and resuming until it ends. The worker that makes write number `fatal` dies
/// directly after it, and `interfere` is called before each effect. Returns how many effects there were.
fn run_turn(world: &mut World, fatal: Option<usize>, mut interfere: impl FnMut(&mut World, usize)) -> usize {
    let mut effects = 0;
    for prompt in ["go", "", "", ""] {
        let Some(mut worker) = Worker::start(world, prompt) else { continue };
        loop {
            interfere(world, effects);
            effects += 1;
            let writes_before = world.writes;
            if !worker.advance(world) || (world.writes > writes_before && Some(world.writes) == fatal) {
                break;
            }
        }
        world.answer_waiting_calls();
    }
    effects
}

#[test]
fn a_crash_after_any_write_keeps_the_invariants() {
    for_each_seed(15, "crashes", |rng| {
        let seed = rng.u64(..);
        let mut whole = World::new(seed);
        run_turn(&mut whole, None, |_, _| {});
        whole.check();
        for fatal in 1..=whole.writes {
            let mut world = World::new(seed);
            run_turn(&mut world, Some(fatal), |_, _| {});
            world.check();
        }
        whole.writes
    });
}

#[test]
fn a_worker_that_enters_at_any_point_keeps_the_invariants() {
    for_each_seed(6, "lost locks", |rng| {
        let seed = rng.u64(..);
        let effects = run_turn(&mut World::new(seed), None, |_, _| {});
        for point in 0..effects {
            let (mut world, prompt) = (World::new(seed), pick(rng, &["", "stop"]));
            run_turn(&mut world, None, |world, effect| {
                if effect == point {
                    world.answer_waiting_calls();
                    world.send(prompt);
                }
            });
            world.check();
        }
        effects
    });
}

#[test]
fn workers_that_race_keep_the_invariants() {
    for_each_seed(200, "approved calls run", |rng| {
        let mut world = World::new(rng.u64(..));
        world.send("go");
        for _ in 0..3 {
            world.answer_waiting_calls();
            race(&mut world, rng);
        }
        world.check()
    });
}

fn race(world: &mut World, rng: &mut Rng) {
    let prompts = ["", pick(rng, &["", "", "stop"]), pick(rng, &["", "stop"])];
    let mut late = prompts[..rng.usize(2..=3)].to_vec();
    let mut workers = Vec::new();
    while !(workers.is_empty() && late.is_empty()) {
        if let Some(prompt) = late.pop_if(|_| workers.is_empty() || rng.bool()) {
            workers.extend(Worker::start(world, prompt));
            continue;
        }
        match rng.u8(..100) {
            0 => world.clear(),
            1..4 => world.record(&json!({ "type": "system", "content": "an aside" })),
            4..10 => world.answer_waiting_calls(),
            _ => {}
        }
        let index = rng.usize(..workers.len());
        workers[index].is_cancelled |= rng.u8(..60) == 0;
        workers[index].is_paused |= rng.u8(..60) == 0;
        if rng.u8(..80) == 0 || !workers[index].advance(world) {
            workers.swap_remove(index);
        }
    }
}

#[test]
fn narrowing_allows_exactly_the_names_that_every_list_allows() {
    let allows = |list: &Value, name: &str| items(list).iter().any(|listed| listed == name || listed == "*");
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let lists: Vec<Value> = (0..rng.usize(1..4))
            .map(|_| (0..rng.usize(..4)).map(|_| pick(rng, &["a", "b", "c", "*"])).collect())
            .collect();
        let narrowed = ask(&json!({ "narrow": { "lists": lists } })).unwrap();
        for name in ["a", "b", "c", "unlisted"] {
            assert_eq!(allows(&narrowed, name), lists.iter().all(|list| allows(list, name)), "seed {seed}");
        }
    }
}
