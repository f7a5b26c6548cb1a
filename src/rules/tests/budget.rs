//! Properties of budgets, over ordinary figures and ones that are negative, infinite or not numbers.

use fastrand::Rng;

use crate::rules::budget::{Budget, Spent};
use crate::testing::{for_each_seed, pick};

fn ordinary(rng: &mut Rng) -> f64 {
    rng.u8(..6).into()
}

fn any(rng: &mut Rng) -> f64 {
    if rng.u8(..4) > 0 { ordinary(rng) } else { pick(rng, &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1.0, 0.5]) }
}

fn budget(rng: &mut Rng, figure: fn(&mut Rng) -> f64) -> Budget {
    Budget { steps: figure(rng), cost_usd: rng.bool().then(|| figure(rng)), seconds: rng.bool().then(|| figure(rng)) }
}

fn spend(rng: &mut Rng, spent: Spent, figure: fn(&mut Rng) -> f64) -> Spent {
    match rng.u8(..7) {
        0 | 1 => spent.with_steps(figure(rng)),
        2 | 3 => spent.with_cost(Some(figure(rng))),
        4 => spent.with_cost(None),
        _ => Spent { seconds: spent.seconds + ordinary(rng), ..spent },
    }
}

fn is_exhausted(budget: Budget, spent: Spent) -> bool {
    budget.exhaustion(spent).is_some()
}

#[test]
fn a_child_stops_at_its_own_allowance_or_its_parents_ceiling() {
    let allows = |budget: Budget, spent: Spent, since: Spent| {
        spent.steps - since.steps < budget.steps
            && budget.cost_usd.is_none_or(|limit| spent.unmetered < 1.0 && spent.cost_usd - since.cost_usd < limit)
            && budget.seconds.is_none_or(|limit| spent.seconds - since.seconds < limit)
    };
    for_each_seed(5000, "budgets against the model", |rng| {
        let (parent, own) = (budget(rng, ordinary), budget(rng, ordinary));
        let at_start = spend(rng, Spent::default(), ordinary);
        let child = own.nested_within(parent, at_start);
        let mut spent = at_start;
        for _ in 0..3 {
            let parent_allows = allows(parent, spent, Spent::default());
            assert_eq!(is_exhausted(parent, spent), !parent_allows);
            assert_eq!(is_exhausted(child, spent), !(parent_allows && allows(own, spent, at_start)));
            spent = spend(rng, spent, ordinary);
        }
        1
    });
}

#[test]
fn no_figure_revives_a_budget_or_lets_a_child_outlive_its_parent() {
    for_each_seed(5000, "budgets with odd figures", |rng| {
        let parent = budget(rng, any);
        let mut spent = spend(rng, Spent::default(), any);
        let child = budget(rng, any).nested_within(parent, spent);
        for _ in 0..4 {
            let later = spend(rng, spent, any);
            assert!(!is_exhausted(parent, spent) || is_exhausted(child, spent), "{parent:?} {child:?} {spent:?}");
            for budget in [parent, child] {
                assert!(!is_exhausted(budget, spent) || is_exhausted(budget, later), "{budget:?} {spent:?} {later:?}");
                for remaining in [Budget::remaining_cost, Budget::remaining_seconds] {
                    assert!(remaining(budget, later) <= remaining(budget, spent));
                    assert!(remaining(budget, later).is_none_or(|left| left >= 0.0));
                }
            }
            spent = later;
        }
        1
    });
}
