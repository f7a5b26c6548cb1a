//! The key grammar.
//!
//! An id or a scope may hold a lone surrogate, which a Rust string cannot. So keys, ids and scopes cross
//! with JSON's escapes, and without the quotes. The grammar's own characters are never escaped, so it
//! treats the escaped text as it would the text itself. A participant's type is only hashed, and crosses plain.
//! An `Address` crosses as JSON.

use napi_derive::napi;
use prism_harness::json::Text;
use prism_harness::key::{self, Address, Part};

#[napi(object, object_from_js = false)]
pub struct ParsedKey {
    pub session: String,
    pub type_digest: String,
    /// Up to the first colon, which is the whole id unless the key is ambiguous.
    pub id: String,
    pub scope: String,
}

#[napi(object, object_from_js = false, use_nullable = true)]
pub struct KeyHolder {
    pub session: String,
    #[napi(ts_type = "Part")]
    pub part: Option<String>,
}

#[napi(object, object_from_js = false)]
pub struct IndexKeys {
    pub lock: String,
    pub head: String,
    pub page_prefix: String,
    pub entry_prefix: String,
}

fn parsed(address: &str) -> napi::Result<Address> {
    serde_json::from_str(address).map_err(|error| napi::Error::from_reason(error.to_string()))
}

#[napi(catch_unwind)]
pub fn hashed_session_key(address: String) -> napi::Result<String> {
    Ok(parsed(&address)?.hashed_session_key())
}

#[napi(catch_unwind)]
pub fn index_hash(address: String) -> napi::Result<String> {
    Ok(parsed(&address)?.index_hash())
}

#[napi(catch_unwind)]
pub fn thread_hash(address: String) -> napi::Result<String> {
    Ok(parsed(&address)?.thread_hash())
}

#[napi(catch_unwind)]
pub fn thread_key(address: String) -> napi::Result<String> {
    parsed(&address)?.thread_key().ok_or_else(|| napi::Error::from_reason("the address has a lone surrogate"))
}

#[napi(catch_unwind)]
pub fn agent_list_key(address: String) -> napi::Result<String> {
    Ok(parsed(&address)?.agent_list_key())
}

#[napi(catch_unwind)]
pub fn live_plans_key() -> String {
    key::LIVE_PLANS_KEY.into()
}

#[napi(catch_unwind)]
pub fn task_list_scope(name: String) -> String {
    key::task_list_scope(&name)
}

#[napi(catch_unwind)]
pub fn index_keys(participant_type: Option<String>, id: Option<String>) -> IndexKeys {
    let [participant_type, id] = [participant_type, id].map(|text| text.as_deref().map(Text::new));
    let key::IndexKeys { lock, head, page_prefix, entry_prefix } =
        key::IndexKeys::of(participant_type.as_ref(), id.as_ref());
    IndexKeys { lock, head, page_prefix, entry_prefix }
}

#[napi(catch_unwind, ts_return_type = "'head' | 'page' | 'entry' | null")]
pub fn index_role(key: String) -> Option<String> {
    key::IndexKeys::role_of(&key).map(str::to_owned)
}

#[napi(catch_unwind)]
pub fn holder_of(key: String) -> Option<KeyHolder> {
    let key::Holder { session, part } = key::Holder::of(&key)?;
    Some(KeyHolder { session: session.into(), part: part.map(|part| part.name().into()) })
}

#[napi(catch_unwind)]
pub fn type_digest(participant_type: String) -> String {
    key::type_digest(&participant_type)
}

#[napi(catch_unwind)]
pub fn participant_prefix(participant_type: String, id: String) -> String {
    key::participant_prefix(&participant_type, &id)
}

#[napi(catch_unwind)]
pub fn session_key(participant_type: String, id: String, scope: String) -> String {
    key::session_key(&participant_type, &id, &scope)
}

#[napi(catch_unwind)]
pub fn part_key(session: String, #[napi(ts_arg_type = "Part")] part: String) -> napi::Result<String> {
    let known = Part::named(&part).ok_or_else(|| napi::Error::from_reason(format!("a session has no part {part}")))?;
    Ok(known.key(&session))
}

#[napi(catch_unwind)]
pub fn all_part_keys(session: String) -> Vec<String> {
    Part::ALL.iter().map(|part| part.key(&session)).collect()
}

#[napi(catch_unwind)]
pub fn parse_key(key: String) -> Option<ParsedKey> {
    key::ParsedKey::of(&key).map(|parsed| ParsedKey {
        session: parsed.session.into(),
        type_digest: parsed.type_digest.into(),
        id: parsed.id.into(),
        scope: parsed.scope.into(),
    })
}

#[napi(catch_unwind)]
pub fn scope_for(key: String, id: String) -> Option<String> {
    key::ParsedKey::of(&key)?.scope_for(&id).map(str::to_owned)
}

#[napi(catch_unwind)]
pub fn is_ambiguous(id: String, scope: String) -> bool {
    key::is_ambiguous(&id, &scope)
}

#[napi(object, object_from_js = false)]
pub struct KeyReading {
    pub id: String,
    pub scope: String,
}

#[napi(catch_unwind)]
pub fn other_readings(id: String, scope: String) -> Vec<KeyReading> {
    key::other_readings(&id, &scope).into_iter().map(|(id, scope)| KeyReading { id, scope }).collect()
}

#[napi(catch_unwind)]
pub fn claim_key(session: String) -> String {
    key::claim_key(&session)
}

#[napi(catch_unwind)]
pub fn subagent_scope(scope: String, name: String) -> String {
    key::subagent_scope(&scope, &name)
}

#[napi(catch_unwind)]
pub fn is_within_scope(scope: String, outer: String) -> bool {
    key::is_within_scope(&scope, &outer)
}

#[napi(catch_unwind)]
pub fn root_scope(scope: String) -> String {
    key::root_scope(&scope).into()
}

#[napi(catch_unwind)]
pub fn is_participants_session(holder: String) -> bool {
    holder.starts_with(key::SESSION_PREFIX)
}
