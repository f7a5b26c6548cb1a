//! Mutated files of every sort: each is read as `serde_json` reads it, or refused.

use serde_json::{Value, json};

use super::fake_disk::FakeDisk;
use super::history::Edit;
use super::process::Process;
use crate::Error;
use crate::rules::{Kind, Operation};
use crate::storage::file::envelope::Envelope;
use crate::storage::file::lock::owner_record::OwnerRecord;
use crate::storage::file::lock::stamp;
use crate::storage::file::platform;
use crate::testing::{for_each_seed, fuzz, mutate, pick};

const NOW: f64 = 1.7e12;

const ENVELOPES: [&str; 7] = [
    r#"{"key":"k","payload":{"run":{"id":"r"},"capabilities":{"a":{"n":18446744073709551615}}},"expires_at":1.9e12}"#,
    r#"{"key": "k", "payload": {"model": "\u00e9\ud83d\ude00", "capabilities": [{}]}, "expires_at": 1900000000.5}"#,
    r#"{"key":"k","payload":{"tasks":[{"claimed_by":"w","claimed_until":5,"id":"t-1","instruction":"é","state":"claimed"},{"id":"t-2","instruction":"","state":"todo"}],"next_id":3},"expires_at":null}"#,
    "{\n  \"payload\": {\n    \"tasks\": [\n {\"id\": \"\\u0074\", \"instruction\": \"a b\", \"state\": \"done\"}\n]\n  }\n}\n",
    r#"{"key":"k","payload":{"a":1,"messages":[{"position":1,"message":{"a":[]},"run_id":null},{"message":{},"position":2}],"z":[]},"expires_at":null}"#,
    "\u{feff}{\"payload\": {\"messages\": [\r\n{\"position\": 1, \"message\": {\"a b\": \"\\\"\"}}, 7]}}",
    r#"{"key":"k","payload":[],"expires_at":null}"#,
];

fn operations(kind: Kind) -> Vec<Operation> {
    let texts: &[&str] = match kind {
        Kind::Value => &[
            r#"{"session":{"capability":{"name":"a"}}}"#,
            r#"{"session":{"finishRun":{"id":"r","status":"failed","details":{"a":1}}}}"#,
            r#"{"session":{"setCapability":{"name":"b","state":{}}}}"#,
        ],
        Kind::Tasks => &[
            r#"{"tasks":{"find":{"id":"t-1"}}}"#,
            r#"{"tasks":{"add":{"instruction":"i"}}}"#,
            r#"{"tasks":{"claim":{"worker":"w","lease":1e300}}}"#,
            r#"{"tasks":{"release":{"id":"t-1","worker":"w","outcome":"done"}}}"#,
        ],
        Kind::Thread => &[r#"{"thread":{"messages":{"after":1}}}"#, r#"{"thread":{"record":{"messages":[{}]}}}"#],
    };
    texts.iter().map(|text| Operation::parse(text).unwrap()).collect()
}

fn written(envelope: &Envelope) -> Vec<u8> {
    let mut bytes = Vec::new();
    envelope.write(r#""k""#, &mut bytes).unwrap();
    bytes
}

fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn is_json(bytes: &[u8]) -> bool {
    std::str::from_utf8(bytes).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

/// What of a payload must survive being read and written again.
fn essence(kind: Kind, payload: &Value) -> Value {
    let entries = |list: &str| payload[list].as_array().into_iter().flatten().filter(|entry| entry.is_object());
    match kind {
        Kind::Value => payload.clone(),
        Kind::Tasks => entries("tasks").map(|task| json!([task["id"], task["instruction"], task["state"]])).collect(),
        Kind::Thread => entries("messages").cloned().collect(),
    }
}

#[test]
fn an_envelope_is_read_faithfully_or_refused() {
    for kind in [Kind::Value, Kind::Tasks, Kind::Thread] {
        let operations = operations(kind);
        fuzz(&format!("envelope, {kind:?}"), &ENVELOPES, |bytes| {
            let json = without_byte_order_mark(bytes).trim_ascii();
            let mut envelope = match Envelope::parse(bytes, kind) {
                Ok(envelope) => envelope,
                Err(error) => {
                    assert!(matches!(error, Error::Unmappable { .. }), "{error}");
                    return false;
                }
            };
            assert!(is_json(json));
            if envelope.is_expired(NOW) {
                return true;
            }
            if let Ok(original) = serde_json::from_slice::<Value>(json) {
                let copy: Value = serde_json::from_slice(&written(&envelope)).unwrap();
                assert_eq!(essence(kind, &copy["payload"]), essence(kind, &original["payload"]));
            }
            for operation in &operations {
                _ = operation.apply(&mut envelope.document, NOW);
            }
            let edited = written(&envelope);
            assert!(!edited.contains(&b'\n'), "an entry would span lines in a log");
            // A task counter that passes JavaScript's exact integers restarts from the list's length.
            let restarts = memchr::memmem::find(&edited, br#""next_id":9007199254740992"#).is_some();
            assert!(written(&Envelope::parse(&edited, kind).unwrap()) == edited || restarts);
            true
        });
    }
}

#[test]
fn a_log_is_read_whole_or_refused() {
    let logs = [
        "{\"position\":1,\"message\":{\"a\":\"é\"},\"run_id\":null}\n{\"position\":2,\"message\":{}}\n{\"position\":3,\"mess",
        "{\"message\": {\"b\": [1]}, \"position\": 1.0}\r\n{\"position\": 2, \"message\": {}}\r\n",
    ];
    fuzz("log", &logs, |bytes| {
        let disk = FakeDisk::empty();
        let process = Process::start(&disk, false);
        disk.overwrite(&process.files.log(), bytes);
        let page = process.run(r#"{"thread":{"messages":{"after":1,"last":2}}}"#);
        let lines: Vec<_> = bytes
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| line.ends_with(b"\n"))
            .map(without_byte_order_mark)
            .collect();
        let oracle: Option<Vec<Value>> = lines.iter().map(|line| serde_json::from_slice(line).ok()).collect();
        match process.run(r#"{"thread":{"messages":{}}}"#) {
            Ok(answer) => {
                assert!(lines.iter().all(|line| is_json(line)) && page.is_ok());
                assert_eq!(process.run(r#"{"thread":"count"}"#).unwrap(), lines.len().to_string());
                assert!(oracle.is_none_or(|entries| serde_json::from_str::<Vec<Value>>(&answer).unwrap() == entries));
                true
            }
            Err(error) => {
                assert!(matches!(error, Error::Unmappable { .. }), "{error}");
                // JSON does not say which of two members with one name counts.
                let is_ambiguous = lines.iter().any(|line| memchr::memmem::find_iter(line, b"\"message\"").count() > 1);
                let lacks_message = |entry: &Value| !entry["message"].is_object();
                assert!(is_ambiguous || oracle.is_none_or(|entries| entries.iter().any(lacks_message)));
                false
            }
        }
    });
}

#[test]
fn a_damaged_index_never_changes_the_count() {
    for_each_seed(20, "fuzz inputs (log index)", |rng| {
        const INPUTS: usize = 100;
        let disk = FakeDisk::empty();
        let process = Process::start(&disk, true);
        process.run(&Edit::Record(vec![String::new(); 3]).operation()).unwrap();
        let index = disk.content(&process.files.log_index()).unwrap();
        let miscounted = String::from_utf8_lossy(&index).replace(r#""count":3"#, r#""count":4"#).into_bytes();
        assert_ne!(index, miscounted);
        for _ in 0..INPUTS {
            let original = pick(rng, &[&index, &miscounted]);
            disk.overwrite(&process.files.log_index(), &mutate(rng, original));
            assert_eq!(process.run(r#"{"thread":"count"}"#).unwrap(), "3");
        }
        INPUTS
    });
}

#[test]
fn a_lock_stamp_is_a_finished_decimal_or_nothing() {
    fuzz("lock stamp", &["1700000000000\n", "1700000000.123456\n", "1700000000000\r\n"], |bytes| {
        let Some(expiry) = stamp::parse(bytes) else { return false };
        assert!(bytes.ends_with(b"\n") && bytes.trim_ascii_end().iter().all(|byte| b"0123456789.".contains(byte)));
        assert!(expiry >= 0.0);
        assert_eq!(stamp::render(expiry).len(), 14);
        true
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux reclaims lock directories")]
fn an_owner_record_proves_nothing_against_a_live_holder() {
    let (boot_id, pid_namespace) = platform::process_identity().unwrap();
    let identity = json!({"platform": "linux", "boot_id": boot_id, "pid_namespace": pid_namespace});
    let nonce = "0123456789abcdef".repeat(2);
    let records = [true, false].map(|released| {
        let record =
            json!({"version": 2, "pid": 1, "identity": identity, "nonce": nonce, "released": released, "expires_at": 5});
        format!("{record}\n")
    });
    fuzz("owner record", &records.each_ref().map(String::as_str), |bytes| {
        let is_proof = OwnerRecord::parse_local(bytes, &nonce).is_some_and(|owner| owner.is_gone());
        if is_proof {
            let record: Value = serde_json::from_slice(bytes).unwrap();
            assert!(bytes.ends_with(b"\n") && record.as_object().unwrap().len() == 6);
            assert!(record["version"] == 2 && record["nonce"] == nonce && record["identity"] == identity);
            assert!(record["released"] == true || record["pid"] != 1);
        }
        is_proof
    });
}
