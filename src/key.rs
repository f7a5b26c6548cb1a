//! The grammar of keys, which every port shares. No other module takes a key apart or builds one.
//!
//! ```text
//! session key      session:<type digest>:<participant id>:<scope>
//!   a named agent's  session:<hash>
//! part key         <session key>:<part>
//! shared thread    thread:<hash>
//! shared list      <name>:tasks
//!   a named agent's  agent-list:<hash>:tasks
//! address index    harness-address-index:v1:<participant hash>:<head, page:<number> or entry:<hash>>
//! lock key         lock:<any key>          (databases and Redis only)
//! ```
//!
//! Colons in an id or a scope are not escaped, so a session key does not always show where its id ends, and a
//! hash shows nothing. The session's `address` part says whose it is.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};
use sha2::Sha256;

use crate::json::Text;

/// Goes before a key to name its lock, in a database or Redis.
pub const LOCK_PREFIX: &str = "lock:";

/// Stands between a scope and the name of a subagent that runs under it.
pub const SUBAGENT_SEPARATOR: &str = "::sub::";

/// Other ports map the key of each session that has a live plan to that plan's id, under this key.
pub const LIVE_PLANS_KEY: &str = "prism-harness:plans:live";

/// Starts every key of a session.
pub const SESSION_PREFIX: &str = "session:";

/// Starts the key of a shared thread.
pub const SHARED_THREAD_PREFIX: &str = "thread:";

const AGENT_LIST_PREFIX: &str = "agent-list:";
const INDEX_PREFIX: &str = "harness-address-index:v1:";
const DIGEST_LENGTH: usize = 12;
const HASH_LENGTH: usize = 64;

/// Whose session, thread or task list a key names. With no type and id, it is shared.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Address {
    #[serde(rename = "type")]
    pub participant_type: Option<Text>,
    pub id: Option<Text>,
    pub scope: Text,
    /// Absent for the unnamed agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub agent: Option<Text>,
    /// The participant is a `ParticipantRef`. That changes no key, but a database keeps it in other columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub reference: Option<bool>,
}

impl Address {
    pub fn is_reference(&self) -> bool {
        self.reference == Some(true)
    }

    /// Whether the address belongs in the address index.
    pub fn is_indexed(&self) -> bool {
        self.agent.is_some() || self.is_reference()
    }

    /// The key of a named agent's session.
    pub fn hashed_session_key(&self) -> String {
        format!("{SESSION_PREFIX}{}", self.hash("prism-harness.session.v1"))
    }

    /// Names the address in an index.
    pub fn index_hash(&self) -> String {
        self.hash("prism-harness.address.v1")
    }

    /// What PHP keeps in the `live_key` column of the address's live thread.
    pub fn live_key(&self) -> String {
        match self.agent {
            Some(_) => self.hash("prism-harness.thread.v1"),
            None => sha256(&as_php_writes(&self.unnamed_json())),
        }
    }

    /// The live key as the TypeScript and Python ports compute it. They escape DEL, and PHP does not.
    pub fn thread_hash(&self) -> String {
        match self.agent {
            Some(_) => self.live_key(),
            None => sha256(&as_php_writes(&self.unnamed_json()).replace('\x7f', "\\u007f")),
        }
    }

    /// The key of the address's thread. `None` if an unnamed session's address has a lone surrogate.
    pub fn thread_key(&self) -> Option<String> {
        let (Some(participant_type), Some(id)) = (&self.participant_type, &self.id) else {
            return Some(format!("{SHARED_THREAD_PREFIX}{}", self.thread_hash()));
        };
        Some(Part::Thread.key(&match self.agent {
            Some(_) => self.hashed_session_key(),
            None => session_key(&participant_type.plain()?, &id.plain()?, &self.scope.plain()?),
        }))
    }

    /// The key of the named agent's task list that has this address.
    pub fn agent_list_key(&self) -> String {
        Part::Tasks.key(&format!("{AGENT_LIST_PREFIX}{}", self.index_hash()))
    }

    /// The primary key of a row in PHP's table of resources.
    pub fn resource_hash(&self, slot: &str, kind: &str, key: &str) -> String {
        sha256(&as_php_writes(&serde_json::json!([self.index_hash(), slot, kind, key]).to_string()))
    }

    fn hash(&self, domain: &str) -> String {
        let members = [&self.agent, &self.participant_type, &self.id].map(Option::as_ref);
        sha256(&json_list([Some(&Text::new(domain))].into_iter().chain(members).chain([Some(&self.scope)])))
    }

    fn unnamed_json(&self) -> String {
        json_list([self.participant_type.as_ref(), self.id.as_ref(), Some(&self.scope)])
    }
}

fn json_list<'a>(texts: impl IntoIterator<Item = Option<&'a Text>>) -> String {
    let literals: Vec<_> = texts.into_iter().map(|text| text.map_or("null", Text::json)).collect();
    format!("[{}]", literals.join(","))
}

/// Compact JSON with the further escapes that `json_encode` makes by default.
fn as_php_writes(json: &str) -> String {
    let mut encoded = String::new();
    for unit in json.encode_utf16() {
        _ = match u8::try_from(unit) {
            Ok(b'/') => encoded.write_str("\\/"),
            Ok(ascii @ ..0x80) => encoded.write_char(ascii.into()),
            _ => write!(encoded, "\\u{unit:04x}"),
        };
    }
    encoded
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// What follows the hash that `text` starts with.
fn after_hash(text: &str) -> Option<&str> {
    let (hash, rest) = text.split_at_checked(HASH_LENGTH)?;
    is_hex(hash).then_some(rest)
}

/// The hash in a shared thread's key.
pub fn shared_thread_hash(key: &str) -> Option<&str> {
    key.strip_prefix(SHARED_THREAD_PREFIX).filter(|hash| after_hash(hash) == Some(""))
}

/// The scope in the address of a task list that is no session's.
pub fn task_list_scope(name: &str) -> String {
    format!("task-list:{name}")
}

/// What stands for a participant in PHP's index tables.
pub fn participant_hash(participant_type: Option<&Text>, id: Option<&Text>) -> String {
    sha256(&as_php_writes(&json_list([participant_type, id])))
}

/// The keys of one participant's address index.
pub struct IndexKeys {
    /// Holds no payload. Its lock orders the index's writers.
    pub lock: String,
    pub head: String,
    /// A page's number follows.
    pub page_prefix: String,
    /// An address's index hash follows.
    pub entry_prefix: String,
}

impl IndexKeys {
    pub fn of(participant_type: Option<&Text>, id: Option<&Text>) -> Self {
        let lock = format!("{INDEX_PREFIX}{}", sha256(&json_list([participant_type, id])));
        let [head, page_prefix, entry_prefix] = ["head", "page:", "entry:"].map(|rest| format!("{lock}:{rest}"));
        Self { lock, head, page_prefix, entry_prefix }
    }

    /// Which of an index's values a key holds: `head`, `page` or `entry`.
    pub fn role_of(key: &str) -> Option<&str> {
        let role = after_hash(key.strip_prefix(INDEX_PREFIX)?)?.split(':').nth(1)?;
        matches!(role, "head" | "page" | "entry").then_some(role)
    }
}

/// One of the values that make up a session, in our keys and in PHP's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Part {
    Ephemeral,
    Durable,
    Thread,
    Tasks,
    Turn,
    Cancel,
    RunTrees,
    /// Whose session it is.
    Address,
    // Only other ports write these three.
    Plan,
    PlanBudget,
    PlanAdvance,
}

impl Part {
    pub const ALL: [Self; 11] = [
        Self::Ephemeral,
        Self::Durable,
        Self::Thread,
        Self::Tasks,
        Self::Turn,
        Self::Cancel,
        Self::RunTrees,
        Self::Address,
        Self::Plan,
        Self::PlanBudget,
        Self::PlanAdvance,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ephemeral => "ephemeral",
            Self::Durable => "durable",
            Self::Thread => "thread",
            Self::Tasks => "tasks",
            Self::Turn => "turn",
            Self::Cancel => "cancel",
            Self::RunTrees => "run-trees",
            Self::Address => "address",
            Self::Plan => "plan",
            Self::PlanBudget => "plan-budget",
            Self::PlanAdvance => "plan-advance",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|part| part.name() == name)
    }

    /// The key of this part of a session.
    pub fn key(self, session_key: &str) -> String {
        format!("{session_key}:{}", self.name())
    }
}

/// What stands for a participant's type in a key.
pub fn type_digest(participant_type: &str) -> String {
    hex::encode(&Sha1::digest(participant_type)[..DIGEST_LENGTH / 2])
}

/// What every key of one participant starts with.
pub fn participant_prefix(participant_type: &str, id: &str) -> String {
    format!("{SESSION_PREFIX}{}:{id}:", type_digest(participant_type))
}

pub fn session_key(participant_type: &str, id: &str, scope: &str) -> String {
    participant_prefix(participant_type, id) + scope
}

/// Whether some other id and scope have the same keys as these.
pub fn is_ambiguous(id: &str, scope: &str) -> bool {
    id.contains(':') || scope.replace(SUBAGENT_SEPARATOR, "").contains(':')
}

/// Every other id and scope that have the same keys as these, shortest id first.
pub fn other_readings(id: &str, scope: &str) -> Vec<(String, String)> {
    let joined = format!("{id}:{scope}");
    let colons = joined.match_indices(':').map(|(at, _)| at).filter(|&at| at != id.len());
    colons.map(|at| (joined[..at].to_owned(), joined[at + 1..].to_owned())).collect()
}

/// The key whose lock is held while a session's address is first stored.
///
/// The address's own key is also the key of the session whose scope is longer by `:address`, and a turn there
/// holds that lock for as long as it runs. This key is no session's.
pub fn claim_key(session_key: &str) -> String {
    format!("claim:{session_key}")
}

/// The scope of a subagent that runs under `scope`.
pub fn subagent_scope(scope: &str, name: &str) -> String {
    format!("{scope}{SUBAGENT_SEPARATOR}{name}")
}

/// The outermost scope that `scope` is within. Given an unnamed agent's session key, it gives that scope's key.
pub fn root_scope(scope: &str) -> &str {
    scope.split_once(SUBAGENT_SEPARATOR).map_or(scope, |(root, _)| root)
}

/// Whether `scope` is `outer`, or the scope of a subagent at any depth under it.
pub fn is_within_scope(scope: &str, outer: &str) -> bool {
    scope.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(SUBAGENT_SEPARATOR))
}

/// The session that a key belongs to. A shared thread, or a named agent's task list, counts as a session of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Holder<'a> {
    pub session: &'a str,
    /// `None` for a session's own key.
    pub part: Option<Part>,
}

impl<'a> Holder<'a> {
    pub fn of(key: &'a str) -> Option<Self> {
        if let Some(ParsedKey { session, part, .. }) = ParsedKey::of(key) {
            return Some(Self { session, part });
        }
        if shared_thread_hash(key).is_some() {
            return Some(Self { session: key, part: Some(Part::Thread) });
        }
        let rest =
            [SESSION_PREFIX, AGENT_LIST_PREFIX].iter().find_map(|prefix| after_hash(key.strip_prefix(prefix)?))?;
        let part = if rest.is_empty() { None } else { Some(Part::named(rest.strip_prefix(':')?)?) };
        Some(Self { session: &key[..key.len() - rest.len()], part })
    }
}

/// A key that belongs to a session of the unnamed agent, taken apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ParsedKey<'a> {
    /// The session's own key.
    pub session: &'a str,
    pub type_digest: &'a str,
    /// Up to the first colon, which is the whole id unless `is_ambiguous`.
    pub id: &'a str,
    pub scope: &'a str,
    /// `None` for the session's own key, under which early PHP releases kept the state.
    pub part: Option<Part>,
}

impl<'a> ParsedKey<'a> {
    /// `None` for a key that is no session's.
    pub fn of(key: &'a str) -> Option<Self> {
        let (type_digest, rest) = key.strip_prefix(SESSION_PREFIX)?.split_once(':')?;
        if type_digest.len() != DIGEST_LENGTH || !is_hex(type_digest) {
            return None;
        }
        let (id, scope_and_part) = rest.split_once(':')?;
        let with_part = scope_and_part.rsplit_once(':').and_then(|(scope, name)| Some((scope, Part::named(name)?)));
        let (scope, part) = with_part.map_or((scope_and_part, None), |(scope, part)| (scope, Some(part)));
        let session = &key[..key.len() - (scope_and_part.len() - scope.len())];
        Some(Self { session, type_digest, id, scope, part })
    }

    /// Id `7` with scope `eu:a` has the same keys as id `7:eu` with scope `a`.
    pub fn is_ambiguous(&self) -> bool {
        is_ambiguous(self.id, self.scope)
    }

    /// The scope, for a caller who knows the participant's id and so how many of the key's colons are the id's.
    /// `None` if the key is too short to be that participant's.
    pub fn scope_for(&self, id: &str) -> Option<&'a str> {
        let colons = id.matches(':').count();
        self.scope.splitn(colons + 1, ':').nth(colons)
    }
}

/// Whether a lock on `locked` guards `key`: it is that key, or the session that the key is a part of.
pub fn lock_covers(locked: &str, key: &str) -> bool {
    key == locked || key.rsplit_once(':').is_some_and(|(session, _)| session == locked)
}

#[cfg(test)]
mod tests {
    use super::{
        Address, Holder, ParsedKey, Part, is_within_scope, lock_covers, other_readings, session_key, subagent_scope,
    };

    #[test]
    fn every_part_of_a_session_parses_back() {
        for scope in ["support", "", "tasks", "desk:tasks", "a::sub::b"] {
            let session = session_key(r"App\Models\User", "7", scope);
            for part in Part::ALL {
                let key = part.key(&session);
                let expected =
                    ParsedKey { session: &session, type_digest: "23bd5c8949f6", id: "7", scope, part: Some(part) };
                assert_eq!(ParsedKey::of(&key), Some(expected));
                assert_eq!(expected.is_ambiguous(), scope == "desk:tasks");
                assert!(lock_covers(&session, &key) && !lock_covers(&key, &session));
            }
        }
    }

    #[test]
    fn a_scope_named_like_a_part_is_a_scope() {
        let parsed = ParsedKey::of("session:23bd5c8949f6:7:thread").unwrap();
        assert_eq!((parsed.scope, parsed.part), ("thread", None));
    }

    #[test]
    fn a_known_id_settles_where_the_scope_starts() {
        let parsed = ParsedKey::of("session:23bd5c8949f6:7:eu:desk:thread").unwrap();
        assert_eq!(["7", "7:eu", "7:eu:desk"].map(|id| parsed.scope_for(id)), [Some("eu:desk"), Some("desk"), None]);
    }

    #[test]
    fn every_other_reading_has_the_same_key() {
        assert_eq!(other_readings("7", "desk"), []);
        let others = other_readings("7:eu", "desk:a");
        assert_eq!(others.iter().map(|(id, _)| id).collect::<Vec<_>>(), ["7", "7:eu:desk"]);
        for (id, scope) in others {
            assert_eq!(session_key("User", &id, &scope), session_key("User", "7:eu", "desk:a"));
        }
    }

    #[test]
    fn a_scope_contains_itself_and_its_subagents() {
        let nested = subagent_scope(&subagent_scope("desk", "a"), "b");
        assert_eq!(
            ["desk", &nested, "desks", "desk:a"].map(|scope| is_within_scope(scope, "desk")),
            [true, true, false, false]
        );
    }

    #[test]
    fn a_hashed_key_names_its_holder() {
        let address: Address =
            serde_json::from_str(r#"{"type":"User","id":"7","scope":"same","agent":"support"}"#).unwrap();
        let session = address.hashed_session_key();
        assert!(session.starts_with("session:5172459034f2"));
        for part in Part::ALL {
            assert_eq!(Holder::of(&part.key(&session)), Some(Holder { session: &session, part: Some(part) }));
        }
        assert_eq!(Holder::of(&session), Some(Holder { session: &session, part: None }));
        assert_eq!(Holder::of(&format!("{session}:other")), None);
        assert_eq!(Holder::of(&format!("{session}0:thread")), None);
    }

    #[test]
    fn other_keys_belong_to_no_session() {
        for key in ["jobs", "session:", "session:User:7:support", "session:23bd5c8949f6:7", "lock:session"] {
            assert_eq!(ParsedKey::of(key), None, "{key}");
        }
    }
}
