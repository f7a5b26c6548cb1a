//! Keeps out what PHP would read as nothing, since its next write would then erase the whole value.

use std::borrow::Cow;

use crate::json::{self, Text};
use crate::key::LOCK_PREFIX;
use crate::rules::{Operation, Request, session, tasks, thread};
use crate::storage::store::{CallOptions, Key};
use crate::{Error, Result};

/// The deepest value that `json_decode` reads by default.
const MAX_DEPTH: usize = 511;

pub fn key(key: Key) -> Result<String> {
    if key.text.contains('\0') || matches!(json::replace_lone_surrogates(&key.json), Cow::Owned(_)) {
        return Err(Error::invalid(format_args!("the key {} holds a NUL or half of a surrogate pair", key.json)));
    }
    if key.text.starts_with(LOCK_PREFIX) {
        return Err(Error::invalid(format_args!(
            "the key {} starts with \"{LOCK_PREFIX}\", which names locks",
            key.json
        )));
    }
    Ok(key.text)
}

/// As `key`, for one that cannot hold a lone surrogate.
pub fn plain_key(text: String) -> Result<String> {
    key(Key { json: Text::new(&text).to_string(), text })
}

pub fn payload(payload: &str) -> Result<String> {
    json::check_value("a payload", payload, json::MAX_DEPTH - MAX_DEPTH)?;
    Ok(json::replace_lone_surrogates(payload).into_owned())
}

/// A lone surrogate is replaced in text, and refused in a name, where two names would become one.
pub fn request(operation: &str, options: &CallOptions) -> Result<Request> {
    let mut request = options.request(operation)?;
    if let Cow::Owned(replaced) = json::replace_lone_surrogates(operation) {
        if let Some(name) = names(&request.operation).into_iter().find(|name| name.plain().is_none()) {
            return Err(Error::invalid(format_args!(
                "the name {name} holds half of a surrogate pair, which PHP cannot read"
            )));
        }
        request = options.request(&replaced)?;
    }
    // No value lies deeper in its document than in its operation.
    if json::exceeds_depth(operation, MAX_DEPTH) {
        return Err(Error::LimitExceeded {
            detail: format!("PHP reads values that nest {MAX_DEPTH} levels deep at most"),
        });
    }
    Ok(request)
}

fn names(operation: &Operation) -> Vec<&Text> {
    use session::Operation::{Capability, FinishRun, ForgetCapability, SetCapability};
    use tasks::Operation::{Add, Claim, Extend, Find, Release, Requeue};
    match operation {
        Operation::Tasks(Add { id, .. }) | Operation::Thread(thread::Operation::Record { run_id: id, .. }) => {
            id.iter().collect()
        }
        Operation::Tasks(Release { id, worker, .. } | Extend { id, worker, .. }) => vec![id, worker],
        Operation::Tasks(Claim { worker: name, .. } | Find { id: name } | Requeue { id: name, .. })
        | Operation::Session(
            Capability { name } | SetCapability { name, .. } | ForgetCapability { name } | FinishRun { id: name, .. },
        ) => vec![name],
        _ => Vec::new(),
    }
}
