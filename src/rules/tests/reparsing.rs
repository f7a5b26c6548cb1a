//! What is known of a document's past must never change how its present text is read.

use crate::json;
use crate::rules::{Document, Kind};
use crate::testing::fuzz;

const ENTRIES: &str = r#"{"position":1,"message":{"a":"é"}},{"position":2,"message":{}}"#;

fn describe(document: crate::Result<Document>) -> Result<String, String> {
    let mut document = document.map_err(|error| error.to_string())?;
    let Document::Thread(transcript) = &document else { unreachable!() };
    let facts = format!("{} {:?}", transcript.len(), transcript.check_readable());
    Ok(format!("{facts} {} {:?}", document.take_changed(), document.to_json()))
}

#[test]
fn a_thread_reads_the_same_whatever_was_known_of_it() {
    let samples = [
        format!(r#"{{"messages":[{ENTRIES}]}}"#),
        format!(r#"{{"before":1,"messages":[{ENTRIES},{{"position":3,"message":{{}}}},7,{{}}],"after":2}}"#),
        format!(r#"{{"messages":[{ENTRIES}],"messages":[{{"position":1,"message":{{"b":0}}}}]}}"#),
        format!(r#"{{"inner":{{"messages":[{ENTRIES}]}},"messages":[{{"position":1,"message":{{}}}}]}}"#),
    ];
    let parse = |bytes: &[u8]| Document::parse(Kind::Thread, json::decode(bytes)?);
    fuzz("thread with a known start", &samples.each_ref().map(String::as_str), |bytes| {
        let known = parse(samples[0].as_bytes()).unwrap();
        let afresh = describe(parse(bytes));
        assert_eq!(describe(known.reparse(bytes, parse)), afresh);
        afresh.is_ok()
    });
}

#[test]
fn known_entries_are_not_parsed_again() {
    let known = Document::parse(Kind::Thread, &format!(r#"{{"messages":[{ENTRIES}]}}"#)).unwrap();
    let stored = format!(r#"{{"messages":[{ENTRIES},{{"position":3,"message":{{}}}}]}}"#);
    let parse = |bytes: &[u8]| {
        let text = json::decode(bytes)?;
        assert!(!text.contains(ENTRIES));
        Document::parse(Kind::Thread, text)
    };
    assert!(known.reparse(stored.as_bytes(), parse).unwrap().is_written_as(stored.as_bytes()));
}
