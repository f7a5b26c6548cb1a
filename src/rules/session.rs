//! Session state, runs and capabilities. Each edit merges into what is stored.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Answer;
use crate::json::{self, Fields, Text};
use crate::time::{self, Millis};
use crate::{Error, Result};

/// Only the runs of a session's last turn are ever looked for. PHP keeps this many.
const CANCELLED_RUNS_KEPT: usize = 20;

/// A payload kept whole.
#[derive(Debug, Default)]
pub struct Value {
    text: Option<String>,
    pub(super) changed: bool,
}

impl Value {
    pub fn new(payload: String) -> Result<Self> {
        json::check_value("a payload", &payload, 0)?;
        Ok(Self { text: Some(payload), changed: false })
    }

    pub fn json(&self) -> &str {
        self.text.as_deref().unwrap_or("null")
    }

    /// The members to merge into. Anything but an object or PHP's empty `[]` is not ours to overwrite.
    fn fields(&self) -> Result<Fields> {
        object_or_empty("the payload", self.text.as_deref())
    }

    fn store(&mut self, fields: &Fields) {
        self.text = Some(fields.to_string());
        self.changed = true;
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        Ok(Self { text: Some(<&RawValue>::deserialize(deserializer)?.get().to_owned()), changed: false })
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(test, derive(ts_rs::TS), ts(rename = "SessionOperation"))]
pub enum Operation {
    /// The payload if it is an object, else null.
    Get,
    /// Refuses a payload that an edit would refuse.
    Check,
    Set {
        name: Text,
        #[cfg_attr(test, ts(type = "JsonValue"))]
        value: Box<RawValue>,
    },
    /// `run` holds the run's own fields; the start time is added.
    BeginRun {
        #[cfg_attr(test, ts(type = "JsonObject"))]
        run: Box<RawValue>,
    },
    FinishRun {
        id: Text,
        status: Text,
        #[cfg_attr(test, ts(type = "JsonObject"))]
        details: Box<RawValue>,
    },
    /// Adds members to the run, if it is still the one with this id.
    AmendRun {
        id: Text,
        #[cfg_attr(test, ts(type = "JsonObject"))]
        details: Box<RawValue>,
    },
    /// Adds these runs to a session's cancelled ones.
    CancelRuns {
        ids: Vec<Text>,
    },
    Capability {
        name: Text,
    },
    SetCapability {
        name: Text,
        #[cfg_attr(test, ts(type = "JsonObject"))]
        state: Box<RawValue>,
    },
    ForgetCapability {
        name: Text,
    },
    /// Removes each of these members, which are derived from the thread, if it covers a higher position than `after`.
    ForgetDerived {
        names: Vec<Text>,
        after: u64,
    },
    /// Stores a turn's notes if the stored ones have this revision, and says whether it did. No notes have 0.
    SwapNotes {
        #[serde(rename = "ifRevision")]
        if_revision: u64,
        #[cfg_attr(test, ts(type = "JsonObject"))]
        notes: Box<RawValue>,
    },
}

impl Operation {
    pub(super) fn is_edit(&self) -> bool {
        !matches!(self, Self::Get | Self::Check | Self::Capability { .. })
    }

    pub(super) fn check(&self) -> Result<()> {
        match self {
            Self::SetCapability { state, .. } => json::check_value("a capability's state", state.get(), 2),
            _ => Ok(()),
        }
    }

    /// An edit of the state answers with the whole merged state.
    pub(super) fn apply(&self, stored: &mut Value, now: Millis) -> Result<Answer> {
        match self {
            Self::Get => Ok(object_or_null(Some(stored.json()))),
            Self::Check => stored.fields().map(|_| Answer::null()),
            Self::Set { name, value } => set(stored, name.clone(), value.get()),
            Self::BeginRun { run } => {
                let mut run = Fields::of(Some(run.get()));
                run.set(Text::new("started_at"), Text::new(&time::iso(now)).json());
                set(stored, Text::new("run"), &run.to_string())
            }
            Self::FinishRun { id, status, details } => finish_run(stored, id, status, details, now),
            Self::AmendRun { id, details } => amend_run(stored, id, details),
            Self::CancelRuns { ids } => cancel_runs(stored, ids, now),
            Self::Capability { name } => Ok(object_or_null(capabilities(&stored.fields()?)?.get(name))),
            Self::SetCapability { name, state } => edit_capabilities(stored, |all| all.set(name.clone(), state.get())),
            Self::ForgetCapability { name } => edit_capabilities(stored, |all| _ = all.remove(name)),
            Self::ForgetDerived { names, after } => forget_derived(stored, names, *after),
            Self::SwapNotes { if_revision, notes } => swap_notes(stored, *if_revision, notes),
        }
    }
}

fn set(stored: &mut Value, name: Text, json: &str) -> Result<Answer> {
    let mut state = stored.fields()?;
    state.set(name, json);
    stored.store(&state);
    Ok(Answer::json(stored.json()))
}

fn finish_run(stored: &mut Value, id: &Text, status: &Text, details: &RawValue, now: Millis) -> Result<Answer> {
    let mut run = Fields::of(stored.fields()?.get(&Text::new("run")));
    match run.text(&Text::new("id")) {
        // A late report must not mark a newer run finished.
        Some(current) if current != *id => return Ok(Answer::json(stored.json())),
        Some(_) => {}
        None => run = Fields::default(),
    }
    run.set(Text::new("id"), id.json());
    run.set(Text::new("status"), status.json());
    run.set(Text::new("finished_at"), Text::new(&time::iso(now)).json());
    run.extend(Fields::of(Some(details.get())));
    set(stored, Text::new("run"), &run.to_string())
}

fn amend_run(stored: &mut Value, id: &Text, details: &RawValue) -> Result<Answer> {
    let mut run = Fields::of(stored.fields()?.get(&Text::new("run")));
    if run.text(&Text::new("id")).as_ref() != Some(id) {
        return Ok(Answer::json(stored.json()));
    }
    run.extend(Fields::of(Some(details.get())));
    set(stored, Text::new("run"), &run.to_string())
}

fn cancel_runs(stored: &mut Value, ids: &[Text], now: Millis) -> Result<Answer> {
    let name = Text::new("runs");
    let mut runs = object_or_empty("\"runs\"", stored.fields()?.get(&name))?;
    for id in ids {
        runs.remove(id);
        runs.set(id.clone(), Text::new(&time::iso(now)).json());
    }
    // MySQL reorders members, so their order does not say which are the oldest.
    let mut by_age: Vec<Text> = runs.names().filter(|id| !ids.contains(id)).cloned().collect();
    by_age.sort_by_cached_key(|id| runs.get(id).map(str::to_owned));
    for id in by_age.iter().rev().skip(CANCELLED_RUNS_KEPT) {
        runs.remove(id);
    }
    set(stored, name, &runs.to_string())
}

fn forget_derived(stored: &mut Value, names: &[Text], after: u64) -> Result<Answer> {
    let mut members = stored.fields()?;
    for name in names {
        let derived = Fields::of(members.get(name));
        let through = derived.get(&Text::new("through")).and_then(|json| json.parse::<u64>().ok());
        if through.is_some_and(|through| through > after) {
            members.remove(name);
            stored.store(&members);
        }
    }
    Ok(Answer::null())
}

fn swap_notes(stored: &mut Value, if_revision: u64, notes: &RawValue) -> Result<Answer> {
    let mut members = stored.fields()?;
    let revision = members.get(&Text::new("revision")).map_or(Ok(0), str::parse);
    if revision != Ok(if_revision) {
        return Ok(Answer::json(false));
    }
    // The new notes carry what this member held in `prompts`.
    members.remove(&Text::new("upcoming"));
    members.extend(Fields::of(Some(notes.get())));
    stored.store(&members);
    Ok(Answer::json(true))
}

fn capabilities(payload: &Fields) -> Result<Fields> {
    let stored = payload.get(&Text::new("capabilities"));
    // PHP writes the map {"0":…,"1":…} as a list.
    let Some(Ok(listed)) = stored.map(serde_json::from_str::<Vec<&RawValue>>) else {
        return object_or_empty("\"capabilities\"", stored);
    };
    let mut all = Fields::default();
    for (index, state) in listed.iter().enumerate() {
        all.set(Text::new(&index.to_string()), state.get());
    }
    Ok(all)
}

fn edit_capabilities(stored: &mut Value, edit: impl FnOnce(&mut Fields)) -> Result<Answer> {
    let mut payload = stored.fields()?;
    let mut all = capabilities(&payload)?;
    edit(&mut all);
    payload.set(Text::new("capabilities"), all.to_string());
    stored.store(&payload);
    Ok(Answer::null())
}

fn object_or_empty(what: &str, json: Option<&str>) -> Result<Fields> {
    match json {
        Some(other) if !other.starts_with('{') && other != "[]" && other != "null" => {
            Err(Error::unmappable(format_args!("{what} is not an object")))
        }
        _ => Ok(Fields::of(json)),
    }
}

fn object_or_null(json: Option<&str>) -> Answer {
    match json {
        Some(object) if object.starts_with('{') => Answer::json(object),
        // PHP writes an empty object as `[]`.
        Some("[]") => Answer::json("{}"),
        _ => Answer::null(),
    }
}
