//! Checks a call's arguments against the JSON Schema that its tool declares.

use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::Answer;
use crate::{Error, Result};

/// A model corrects the first few, and each of them costs it tokens.
const MAX_PROBLEMS: usize = 10;

pub struct Parameters(Validator);

impl Parameters {
    /// The crate is built without its resolvers, so a reference to a URL or a file is an error and is never followed.
    pub fn compile(schema: &str) -> Result<Self> {
        let schema: Value = serde_json::from_str(schema).map_err(Error::invalid)?;
        jsonschema::validator_for(&schema).map(Self).map_err(|error| Error::invalid(describe(&error)))
    }

    /// Answers with a list of sentences, which is empty if the arguments fit.
    pub fn problems(&self, arguments: &str) -> Answer {
        let problems: Vec<String> = match serde_json::from_str(arguments) {
            Ok(arguments) => self.0.iter_errors(&arguments).take(MAX_PROBLEMS).map(|error| describe(&error)).collect(),
            Err(error) => vec![error.to_string()],
        };
        Answer::json(Value::from(problems))
    }
}

/// The value is left out, since it can be of any size.
fn describe(error: &ValidationError) -> String {
    match error.instance_path().as_str() {
        "" => error.masked().to_string(),
        path => format!("{path}: {}", error.masked()),
    }
}
