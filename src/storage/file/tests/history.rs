//! Random histories of one key, and the plain model of what they leave in it.

use fastrand::Rng;
use serde_json::{Value, json};

use super::process::Process;
use crate::Result;
use crate::rules::Kind;
use crate::testing::pick;

/// A session's member names, a thread's message texts, or a list's instructions, marked once claimed.
pub type Content = Vec<String>;

const CLAIMED: &str = " (claimed)";

#[derive(Debug, Clone)]
pub enum Edit {
    Set(String),
    Add(Vec<String>),
    Claim,
    Record(Vec<String>),
    Clear,
}

impl Edit {
    pub fn adding(kind: Kind, word: String) -> Self {
        match kind {
            Kind::Value => Self::Set(word),
            Kind::Tasks => Self::Add(vec![word]),
            Kind::Thread => Self::Record(vec![word]),
        }
    }

    pub fn operation(&self) -> String {
        let operation = match self {
            Self::Set(name) => json!({"session": {"set": {"name": name, "value": true}}}),
            Self::Add(instructions) => json!({"tasks": {"addMany": {"instructions": instructions}}}),
            Self::Claim => json!({"tasks": {"claim": {"worker": "w", "lease": 60}}}),
            Self::Record(texts) => {
                let messages: Vec<_> = texts.iter().map(|text| json!({"text": text})).collect();
                json!({"thread": {"record": {"messages": messages}}})
            }
            Self::Clear => json!({"thread": "clear"}),
        };
        operation.to_string()
    }

    /// Says whether the edit writes.
    pub fn apply(&self, content: &mut Content) -> bool {
        match self {
            Self::Set(name) => content.push(name.clone()),
            Self::Add(words) | Self::Record(words) => content.extend_from_slice(words),
            Self::Claim => match content.iter_mut().find(|task| !task.ends_with(CLAIMED)) {
                Some(task) => task.push_str(CLAIMED),
                None => return false,
            },
            Self::Clear => content.clear(),
        }
        true
    }
}

#[derive(Debug, Clone)]
pub enum Action {
    Put(Content),
    Forget,
    Batch(Vec<Edit>),
}

#[derive(Debug, Clone)]
pub struct Step {
    pub process: usize,
    pub action: Action,
    /// Whether the next step runs between this one's unlock and its directory sync.
    pub overtaken: bool,
    /// Whether the processes read afterwards, which refreshes their caches.
    pub reads: bool,
}

#[derive(Debug)]
pub struct History {
    pub kind: Kind,
    /// For each process.
    pub starts_logs: [bool; 2],
    pub steps: Vec<Step>,
}

impl History {
    pub fn random(rng: &mut Rng, kind: Kind, starts_logs: [bool; 2]) -> Self {
        let mut words = Words { rng: rng.fork(), count: 0, same_length: kind != Kind::Thread };
        let step = |index| {
            let action = match rng.u8(..10) {
                0 | 1 if index > 0 => Action::Forget,
                // A log hides whatever is put beside it, so a thread is only put first.
                0..=4 if index == 0 || kind != Kind::Thread => Action::Put(words.some()),
                _ => Action::Batch((0..pick(rng, &[1, 1, 2, 3])).map(|_| words.edit(kind)).collect()),
            };
            let overtaken = matches!(action, Action::Batch(_)) && rng.u8(..3) == 0;
            Step { process: rng.usize(..2), action, overtaken, reads: rng.bool() }
        };
        Self { kind, starts_logs, steps: (0..7).map(step).collect() }
    }
}

/// Distinct words in ascending order. Words of one length make files of one size, which the cache must then tell
/// apart by their ids.
struct Words {
    rng: Rng,
    count: usize,
    same_length: bool,
}

impl Words {
    fn one(&mut self) -> String {
        self.count += 1;
        format!("{:03}{}", self.count, "é".repeat(if self.same_length { 1 } else { self.rng.usize(..30) }))
    }

    fn some(&mut self) -> Vec<String> {
        (0..pick(&mut self.rng, &[1, 1, 2, 3])).map(|_| self.one()).collect()
    }

    fn edit(&mut self, kind: Kind) -> Edit {
        match (kind, self.rng.u8(..6)) {
            (Kind::Value, _) => Edit::Set(self.one()),
            (Kind::Tasks, 0..3) => Edit::Claim,
            (Kind::Tasks, _) => Edit::Add(self.some()),
            (Kind::Thread, 0) => Edit::Clear,
            (Kind::Thread, _) => Edit::Record(self.some()),
        }
    }
}

pub fn payload(kind: Kind, content: &Content) -> String {
    let numbered = (1..).zip(content);
    let payload = match kind {
        Kind::Value => content.iter().map(|name| (name.as_str(), true)).collect(),
        Kind::Tasks => {
            let task = |(id, word)| json!({"id": format!("t-{id}"), "instruction": word, "state": "todo"});
            json!({"tasks": numbered.map(task).collect::<Value>()})
        }
        Kind::Thread => {
            let entry = |(position, word)| json!({"position": position, "message": {"text": word}});
            json!({"messages": numbered.map(entry).collect::<Value>()})
        }
    };
    payload.to_string()
}

/// What the process finds in the key. Panics at a gap in a thread's positions or a count that is off.
pub fn observe(process: &Process, kind: Kind) -> Result<Content> {
    let parse = |json: String| serde_json::from_str::<Value>(&json).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    Ok(match kind {
        Kind::Value => {
            let state = parse(process.run(r#"{"session":"get"}"#)?);
            state.as_object().into_iter().flat_map(|members| members.keys().cloned()).collect()
        }
        Kind::Tasks => {
            let directory = &process.runner.directory;
            let list = parse(directory.with_document(&process.files, kind, |open| open.envelope.document.to_json())?);
            let task =
                |task: &Value| text(&task["instruction"]) + if task["state"] == "claimed" { CLAIMED } else { "" };
            list["tasks"].as_array().unwrap().iter().map(task).collect()
        }
        Kind::Thread => {
            let entries = parse(process.run(r#"{"thread":{"messages":{}}}"#)?);
            let entries = entries.as_array().unwrap();
            assert!(entries.iter().zip(1..).all(|(entry, position)| entry["position"] == position), "{entries:?}");
            assert_eq!(process.run(r#"{"thread":"count"}"#)?, entries.len().to_string());
            entries.iter().map(|entry| text(&entry["message"]["text"])).collect()
        }
    })
}
