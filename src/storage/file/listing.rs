//! Which key each file of a directory belongs to. A name holds only a digest, so the file must say.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::panic::resume_unwind;
use std::path::Path;
use std::thread;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::key_files::digest_of;
use crate::error::IoContext;
use crate::json::{self, Text};
use crate::key::{Holder, Part};
use crate::storage::admin::{Entry, Form};
use crate::time::{self, Millis};
use crate::{Error, Result};

const HEAD_BYTES: u64 = 2048;
const TAIL_BYTES: i64 = 64;

const READERS: usize = 4;
const FILES_WORTH_A_THREAD: usize = 1000;

/// The names in the directory that start with a key's digest, each split after it.
pub fn names(directory: &Path) -> Result<Vec<(String, String)>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(directory).if_present("scandir", directory)?.into_iter().flatten() {
        let name = entry.during("scandir", directory)?.file_name();
        let parts = name.to_str().and_then(|name| name.split_at_checked(32));
        let ours =
            parts.filter(|(digest, rest)| rest.starts_with('.') && digest.bytes().all(|byte| byte.is_ascii_hexdigit()));
        names.extend(ours.map(|(digest, rest)| (digest.to_owned(), rest.to_owned())));
    }
    Ok(names)
}

pub fn is_draft(rest: &str) -> bool {
    rest.rsplit('.').next() == Some("tmp")
}

/// Entries whose key starts with `prefix`, and those whose key is unknown.
pub fn entries(directory: &Path, prefix: &str) -> Result<Vec<Entry>> {
    let names = names(directory)?;
    let read = |some: &[(String, String)]| -> Vec<_> {
        some.iter().filter_map(|(digest, rest)| Some((digest.clone(), entry(directory, digest, rest)?))).collect()
    };
    let mut found: Vec<_> = thread::scope(|scope| {
        let mut shares = names.chunks(names.len().div_ceil(READERS).max(FILES_WORTH_A_THREAD));
        let own = shares.next().unwrap_or_default();
        let readers: Vec<_> = shares.map(|some| scope.spawn(move || read(some))).collect();
        let joined = readers.into_iter().flat_map(|reader| reader.join().unwrap_or_else(|panic| resume_unwind(panic)));
        read(own).into_iter().chain(joined).collect()
    });
    attribute_by_digest(&mut found);
    Ok(found
        .into_iter()
        .map(|(_, entry)| entry)
        .filter(|entry| entry.key.as_ref().is_none_or(|key| key.starts_with(prefix)))
        .collect())
}

fn entry(directory: &Path, digest: &str, rest: &str) -> Option<Entry> {
    let form = match rest {
        ".json" => Form::Value,
        ".jsonl" => Form::Log,
        _ if is_draft(rest) => Form::Draft,
        _ => return None,
    };
    let path = directory.join(format!("{digest}{rest}"));
    let mut entry = Entry { form, file: Some(path.to_string_lossy().into()), ..Entry::default() };
    let metadata = fs::metadata(&path).during("stat", &path);
    // Every write starts as an empty draft, which holds nobody's text.
    if form == Form::Draft && metadata.as_ref().is_ok_and(|metadata| metadata.len() == 0) {
        return None;
    }
    match metadata.and_then(|metadata| describe(&path, digest, &metadata, &mut entry)) {
        Err(error) if error.is_io(std::io::ErrorKind::NotFound) => return None,
        described => entry.problem = described.err().map(|error| error.to_string()),
    }
    Some(entry)
}

/// A log, a draft or a damaged file is still known by its name, if another file of its session has a key.
fn attribute_by_digest(found: &mut [(String, Entry)]) {
    let mut unknown: HashMap<_, Option<String>> =
        found.iter().filter(|(_, entry)| entry.key.is_none()).map(|(digest, _)| (digest.clone(), None)).collect();
    if unknown.is_empty() {
        return;
    }
    for key in found.iter().filter_map(|(_, entry)| entry.key.as_deref()) {
        let session = Holder::of(key).map(|holder| holder.session);
        let siblings = session.into_iter().flat_map(|session| Part::ALL.map(|part| part.key(session)));
        for candidate in siblings.chain([key.to_owned()]) {
            if let Some(slot) = unknown.get_mut(&digest_of(&candidate)) {
                *slot = Some(candidate);
            }
        }
    }
    for (digest, entry) in found.iter_mut().filter(|(_, entry)| entry.key.is_none()) {
        entry.key.clone_from(&unknown[digest]);
        entry.problem = entry.problem.take().filter(|_| entry.key.is_none());
    }
}

fn describe(path: &Path, digest: &str, metadata: &Metadata, entry: &mut Entry) -> Result<()> {
    // Opening a named pipe would never return.
    if !metadata.is_file() {
        return Err(Error::unmappable("it is not a regular file"));
    }
    entry.modified_at = metadata.modified().ok().map(time::since_epoch);
    if entry.form == Form::Log {
        return Err(Error::unmappable("a log holds no key, and no document is beside this one"));
    }
    let mut file = File::open(path).during("open", path)?;
    let mut bytes = Vec::with_capacity(HEAD_BYTES as usize);
    (&mut file).take(HEAD_BYTES).read_to_end(&mut bytes).during("read", path)?;

    let mut tail = Vec::new();
    if bytes.len() as u64 == HEAD_BYTES {
        file.seek(SeekFrom::End(-TAIL_BYTES)).and_then(|_| file.read_to_end(&mut tail)).during("read", path)?;
    }
    let (key, expires_at) = match (leading_key(&bytes), trailing_expiry(if tail.is_empty() { &bytes } else { &tail })) {
        (Some(key), Some(Expiry(expires_at))) => (key, expires_at),
        // A file that is cut short or damaged further on still says whose it is.
        (leading, _) => {
            read_whole(path, metadata.len()).or_else(|error| leading.map(|key| (key, None)).ok_or(error))?
        }
    };
    let key = serde_json::from_str::<String>(&json::replace_lone_surrogates(key.json())).map_err(Error::unmappable)?;
    if digest_of(&key) != digest {
        return Err(Error::unmappable(format_args!("it holds the key [{key}], which belongs in another file")));
    }
    (entry.key, entry.expires_at) = (Some(key), expires_at);
    Ok(())
}

/// Every port writes the key first and the expiry last, which saves reading a long thread.
fn leading_key(head: &[u8]) -> Option<Text> {
    Text::deserialize(&mut serde_json::Deserializer::from_slice(head.strip_prefix(br#"{"key":"#)?)).ok()
}

struct Expiry(Option<Millis>);

fn trailing_expiry(tail: &[u8]) -> Option<Expiry> {
    const MEMBER: &[u8] = br#""expires_at":"#;
    let value = tail[memchr::memmem::rfind(tail, MEMBER)? + MEMBER.len()..].strip_suffix(b"}")?;
    Some(Expiry(serde_json::from_slice::<Option<f64>>(value).ok()?.map(time::from_either_unit)))
}

fn read_whole(path: &Path, len: u64) -> Result<(Text, Option<Millis>)> {
    #[derive(Deserialize)]
    struct Labels<'a> {
        key: Text,
        #[serde(borrow)]
        expires_at: Option<&'a RawValue>,
    }
    json::check_size(len as usize)?;
    let bytes = fs::read(path).during("read", path)?;
    let Labels { key, expires_at } = json::parse(json::decode(&bytes)?)?;
    Ok((key, expires_at.and_then(json::number).map(time::from_either_unit)))
}
