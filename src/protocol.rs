//! The TypeScript declarations of everything that crosses to JavaScript as JSON. `npm run types` writes
//! them to `lib/internal/protocol.generated.ts`. This module, like `ts-rs`, exists only in a test build.

#![expect(dead_code, reason = "the answers' fields are declared and parsed, and never read")]

use std::any::TypeId;
use std::collections::{BTreeMap, HashSet};
use std::{env, fs};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use ts_rs::{Config, TS, TypeVisitor};

use crate::Error;
use crate::json::Text;
use crate::key::Address;
use crate::rules::conversation::view;
use crate::rules::tasks::TaskState;
use crate::rules::turn::{Answered, Input, Opening, Output, Question, Standing, Start, Truncation};
use crate::rules::{Answer, Document, Kind, Operation};
use crate::storage::admin::{AdminRequest, Entry, IndexEntry, Leftover, ListedKey};
use crate::storage::session_page::SessionPage;
use crate::storage::turn_requests::{ReadAhead, TurnWrite};

impl TS for Text {
    type WithoutGenerics = Self;
    type OptionInnerType = Self;

    fn name(_: &Config) -> String {
        "string".into()
    }

    fn inline(config: &Config) -> String {
        Self::name(config)
    }
}

// The rules write these four answers straight into text. A test below holds that text to these shapes.

#[derive(Deserialize, TS)]
#[serde(deny_unknown_fields)]
struct TaskRecord {
    claimed_by: Option<Text>,
    claimed_until: Option<i64>,
    id: Text,
    instruction: Text,
    state: TaskState,
}

#[derive(Deserialize, TS)]
#[serde(deny_unknown_fields)]
struct TaskCounts {
    todo: u64,
    claimed: u64,
    done: u64,
    failed: u64,
}

/// Where the first message of a `record` went.
#[derive(Deserialize, TS)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Appended {
    position: u64,
    recorded_at: String,
    keeps_run_id: bool,
}

/// A thread's entry as it is stored. Only the message is checked, so another writer may have left out the rest.
#[derive(Deserialize, TS)]
#[serde(deny_unknown_fields)]
#[ts(optional_fields = nullable)]
struct ThreadEntry {
    position: Option<u64>,
    #[ts(type = "JsonObject")]
    message: Box<RawValue>,
    run_id: Option<Text>,
    recorded_at: Option<String>,
    harness: Option<bool>,
    #[ts(optional, type = "JsonObject")]
    row: Option<Box<RawValue>>,
}

/// Collects the declarations of the types that it visits, and of every type that those refer to.
struct Declarations {
    config: Config,
    visited: HashSet<TypeId>,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Only a derived type has an output path; the others are built into TypeScript.
        if T::output_path().is_none() || !self.visited.insert(TypeId::of::<T>()) {
            return;
        }
        let declaration = format!("{}export {}\n", T::docs().unwrap_or_default(), T::decl(&self.config));
        let name = T::ident(&self.config);
        assert!(self.by_name.insert(name.clone(), declaration).is_none(), "two types are named {name}");
        T::visit_dependencies(self);
    }
}

#[test]
fn declares_every_type() {
    let config = Config::new().with_large_int("number");
    let mut all = Declarations { config, visited: HashSet::new(), by_name: BTreeMap::new() };
    all.visit::<Operation>();
    all.visit::<Address>();
    all.visit::<TaskRecord>();
    all.visit::<TaskCounts>();
    all.visit::<Appended>();
    all.visit::<ThreadEntry>();
    all.visit::<AdminRequest>();
    all.visit::<Entry>();
    all.visit::<ListedKey>();
    all.visit::<Leftover>();
    all.visit::<IndexEntry>();
    all.visit::<SessionPage>();
    all.visit::<ReadAhead>();
    all.visit::<TurnWrite>();
    all.visit::<Question>();
    all.visit::<Opening>();
    all.visit::<Standing>();
    all.visit::<Answered>();
    all.visit::<Truncation>();
    all.visit::<view::Item>();
    all.visit::<Start>();
    all.visit::<Input>();
    all.visit::<Output>();
    all.visit::<Error>();
    #[cfg(feature = "servers")]
    {
        all.visit::<crate::storage::QueueRequest>();
        all.visit::<crate::storage::JobPage>();
        all.visit::<crate::storage::News>();
        all.visit::<crate::storage::ExportedPage>();
        all.visit::<crate::storage::ImportedJobs>();
        all.visit::<crate::storage::JobCheck>();
        all.visit::<crate::storage::Report>();
    }
    all.visit::<crate::rules::queue::view::JobCounts>();
    all.visit::<crate::rules::queue::input::WorkOptions>();
    if let Some(path) = env::var_os("PRISM_PROTOCOL_FILE") {
        fs::write(path, all.by_name.into_values().collect::<Vec<_>>().join("\n")).unwrap();
    }
}

#[test]
fn answers_have_their_declared_shapes() {
    fn check<T: DeserializeOwned>(document: &mut Document, operation: &str) {
        let texts = match Operation::parse(operation).unwrap().apply(document, 0.0).unwrap() {
            Answer::Json(text) => vec![text],
            Answer::Pages(pages) => pages,
        };
        serde_json::from_str::<T>(&texts[0]).unwrap_or_else(|error| panic!("{operation}: {error}"));
    }
    let list = &mut Document::empty(Kind::Tasks);
    check::<TaskRecord>(list, r#"{"tasks":{"add":{"instruction":"dig"}}}"#);
    check::<TaskRecord>(list, r#"{"tasks":{"claim":{"worker":"ada","lease":5}}}"#);
    check::<Vec<TaskRecord>>(list, r#"{"tasks":{"list":{}}}"#);
    check::<TaskCounts>(list, r#"{"tasks":"counts"}"#);
    let thread = &mut Document::empty(Kind::Thread);
    check::<Appended>(thread, r#"{"thread":{"record":{"messages":[{}],"runId":"r"}}}"#);
    check::<Vec<ThreadEntry>>(thread, r#"{"thread":{"messages":{}}}"#);
}
