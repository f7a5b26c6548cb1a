//! Logs that are cut short or damaged, and the reading of their pages.

use fastrand::Rng;
use serde_json::json;

use super::fake_disk::{FakeDisk, Fault};
use super::history::{Content, Edit, observe};
use super::process::Process;
use crate::Error;
use crate::rules::Kind;
use crate::storage::file::directory::PostCommit;
use crate::testing::{for_each_seed, pick};

const READ_ALL: &str = r#"{"thread":{"messages":{}}}"#;
const COUNT: &str = r#"{"thread":"count"}"#;

fn texts(rng: &mut Rng, count: usize, lengths: &[usize]) -> Content {
    (0..count).map(|index| format!("{index}{}", "😀\n".repeat(pick(rng, lengths)))).collect()
}

fn thread_of(texts: &Content, is_log: bool) -> (FakeDisk, Process) {
    let disk = FakeDisk::empty();
    let process = Process::start(&disk, is_log);
    process.run(&Edit::Record(texts.clone()).operation()).unwrap();
    (disk, process)
}

#[test]
fn a_log_cut_at_any_byte_recovers_and_grows() {
    for_each_seed(2, "logs cut at a byte", |rng| {
        let texts = texts(rng, 4, &[0, 1, 9]);
        let (disk, process) = thread_of(&texts, true);
        let whole = disk.content(&process.files.log()).unwrap();
        for len in 0..=whole.len() {
            let (disk, process) = thread_of(&texts, true);
            disk.overwrite(&process.files.log(), &whole[..len]);
            let mut expected = texts[..memchr::memchr_iter(b'\n', &whole[..len]).count()].to_vec();
            assert_eq!(observe(&process, Kind::Thread).unwrap(), expected);

            let append = Edit::Record(vec!["next".into()]);
            process.run(&append.operation()).unwrap();
            append.apply(&mut expected);
            assert_eq!(observe(&process, Kind::Thread).unwrap(), expected);
            assert!(disk.content(&process.files.log()).unwrap().ends_with(b"\n"));
        }
        whole.len() + 1
    });
}

#[test]
fn a_damaged_line_is_reported_by_number_until_the_log_is_cleared() {
    for_each_seed(200, "damaged logs", |rng| {
        let (disk, process) = thread_of(&texts(rng, 6, &[0, 3, 900]), true);
        let whole = disk.content(&process.files.log()).unwrap();
        let mut lines: Vec<_> = whole.split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
        let index = rng.usize(..6);
        let at = rng.usize(..lines[index].len());
        match rng.u8(..4) {
            0 => lines[index].truncate(at),
            1 => lines[index][at] = pick(rng, &[0, 0xFF]),
            2 => lines[index].fill(0),
            _ => lines[index] = pick(rng, &["", "null", "[]", "{}", r#"{"position":1,"message":7}"#]).into(),
        }
        let damaged = lines.join(&b'\n');
        disk.overwrite(&process.files.log(), &damaged);

        for operation in [READ_ALL, COUNT, &Edit::Record(vec!["next".into()]).operation()] {
            let outcome = process.run(operation);
            let target = format!("line {}:", index + 1);
            assert!(matches!(&outcome, Err(Error::Unmappable { detail }) if detail.contains(&target)), "{outcome:?}");
        }
        assert_eq!(disk.content(&process.files.log()).unwrap(), damaged);
        process.run(&Edit::Clear.operation()).unwrap();
        assert_eq!(process.run(READ_ALL).unwrap(), "[]");
        1
    });
}

#[test]
fn an_indented_message_takes_one_line() {
    let (_, process) = thread_of(&vec!["one".into()], true);
    process.run("{\"thread\":{\"record\":{\"messages\":[{\n  \"text\": \"t w o\"\n}]}}}").unwrap();
    assert_eq!(observe(&process, Kind::Thread).unwrap(), ["one", "t w o"]);
}

#[test]
fn a_log_and_a_document_give_the_same_pages() {
    for_each_seed(12, "pages compared", |rng| {
        const PAGES: usize = 40;
        let count = rng.usize(1..25);
        // The longest lines span several of the blocks that a log is searched in.
        let texts = texts(rng, count, &[0, 0, 1, 20, 700, 4000]);
        let ((_, document), (disk, log)) = (thread_of(&texts, false), thread_of(&texts, true));
        let torn_tail = pick(rng, &["", r#"{"position":"#]).as_bytes();
        disk.overwrite(&log.files.log(), &[&disk.content(&log.files.log()).unwrap(), torn_tail].concat());

        for _ in 0..PAGES {
            let [after, last, limit] = [(); 3].map(|()| {
                let small = Some(rng.usize(..count + 2));
                pick(rng, &[None, None, small, small, small, Some(usize::MAX)])
            });
            let read = json!({"thread": {"messages": {"after": after, "last": last, "limit": limit}}}).to_string();
            let page = log.run(&read).unwrap();
            assert!(page == document.run(&read).unwrap(), "{read}");

            let mut positions: Vec<_> = (1..=count).filter(|&position| position > after.unwrap_or(0)).collect();
            positions.drain(..positions.len().saturating_sub(last.unwrap_or(count)));
            positions.truncate(limit.unwrap_or(count));
            let entries: Vec<serde_json::Value> = serde_json::from_str(&page).unwrap();
            assert_eq!(entries.iter().map(|entry| entry["position"].clone()).collect::<Vec<_>>(), positions, "{read}");
        }
        PAGES
    });
}

#[test]
fn a_read_that_meets_an_error_fails_or_is_right() {
    for_each_seed(5, "injected faults (reads)", |rng| {
        let mut injected = 0;
        for operation in [READ_ALL, COUNT, r#"{"thread":{"messages":{"after":2,"last":2}}}"#] {
            let (disk, writer) = thread_of(&texts(rng, 5, &[0, 900]), rng.bool());
            let expected = writer.run(operation).unwrap();
            for call in 0.. {
                let reader = Process::start(&disk, false);
                let calls = disk.state().calls;
                disk.state().fault = Some((Fault::Error, calls + call));
                match reader.run(operation) {
                    Ok(answer) => assert_eq!(answer, expected),
                    Err(error) => assert!(matches!(error, Error::Io { .. }), "{error}"),
                }
                if disk.state().struck().is_none() {
                    break;
                }
                assert_eq!(reader.run(operation).unwrap(), expected);
                injected += 1;
            }
        }
        injected
    });
}

#[test]
fn a_truncation_and_the_append_behind_it_survive_a_crash_together_or_not_at_all() {
    for_each_seed(4, "interrupted truncations", |rng| {
        let (old, is_log) = (texts(rng, 5, &[0, 900]), rng.u8(..4) > 0);
        let new = [&old[..2], &["next".into()]].concat();
        let mut call = 0;
        loop {
            let (disk, process) = thread_of(&old, is_log);
            let entries: Vec<serde_json::Value> = serde_json::from_str(&process.run(READ_ALL).unwrap()).unwrap();
            let if_last = format!("5:{}", entries[4]["recorded_at"].as_str().unwrap());
            let cut =
                json!({"thread": {"truncate": {"ifLast": if_last, "after": 2, "count": 3, "lastKept": entries[1]}}});

            let calls = disk.state().calls;
            disk.state().fault = Some((Fault::Kill, calls + call));
            disk.state().cutting = Some(rng.fork());
            let batch = [cut.to_string(), Edit::Record(vec!["next".into()]).operation()];
            _ = process.edit(&batch, &mut PostCommit::default());
            let was_killed = disk.state().struck().is_some();
            disk.state().fault = None;
            disk.state().cut_power();

            let survivors = std::mem::take(&mut disk.state().survivors);
            for disk in survivors.into_iter().map(FakeDisk::new).chain([disk.clone()]) {
                let found = observe(&Process::start(&disk, is_log), Kind::Thread).unwrap();
                assert!(found == old || found == new, "{found:?}");
            }
            if !was_killed {
                assert_eq!(observe(&process, Kind::Thread).unwrap(), new);
                return call;
            }
            call += 1;
        }
    });
}
