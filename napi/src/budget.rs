use napi_derive::napi;
use prism_harness::rules::budget;

#[napi(object, use_nullable = true)]
#[expect(clippy::struct_field_names, reason = "these are the names of RunBudget's properties")]
pub struct Limits {
    pub max_steps: f64,
    pub max_cost_usd: Option<f64>,
    pub max_seconds: Option<f64>,
}

#[napi(object)]
pub struct Spent {
    pub steps: f64,
    pub cost_usd: f64,
    pub unmetered_runs: f64,
    pub seconds: f64,
}

impl From<Limits> for budget::Budget {
    fn from(limits: Limits) -> Self {
        Self { steps: limits.max_steps, cost_usd: limits.max_cost_usd, seconds: limits.max_seconds }
    }
}

impl From<Spent> for budget::Spent {
    fn from(spent: Spent) -> Self {
        Self { steps: spent.steps, cost_usd: spent.cost_usd, unmetered: spent.unmetered_runs, seconds: spent.seconds }
    }
}

impl From<budget::Spent> for Spent {
    fn from(spent: budget::Spent) -> Self {
        Self { steps: spent.steps, cost_usd: spent.cost_usd, unmetered_runs: spent.unmetered, seconds: spent.seconds }
    }
}

#[napi(catch_unwind)]
pub fn spend_steps(spent: Spent, steps: f64) -> Spent {
    budget::Spent::from(spent).with_steps(steps).into()
}

#[napi(catch_unwind)]
pub fn spend_cost(spent: Spent, cost_usd: Option<f64>) -> Spent {
    budget::Spent::from(spent).with_cost(cost_usd).into()
}

#[napi(catch_unwind)]
pub fn nest_budget(own: Limits, parent: Limits, spent: Spent) -> Limits {
    let nested = budget::Budget::from(own).nested_within(parent.into(), spent.into());
    Limits { max_steps: nested.steps, max_cost_usd: nested.cost_usd, max_seconds: nested.seconds }
}

#[napi(catch_unwind)]
pub fn remaining_cost(limits: Limits, spent: Spent) -> Option<f64> {
    budget::Budget::from(limits).remaining_cost(spent.into())
}

#[napi(catch_unwind)]
pub fn remaining_seconds(limits: Limits, spent: Spent) -> Option<f64> {
    budget::Budget::from(limits).remaining_seconds(spent.into())
}

#[napi(catch_unwind)]
pub fn exhaustion(limits: Limits, spent: Spent) -> Option<String> {
    budget::Budget::from(limits).exhaustion(spent.into())
}
