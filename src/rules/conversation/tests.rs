use serde_json::{Value, json};

use super::row::raw;
use super::*;

fn refund() -> Call {
    let provider_state = Some(raw(r#"{"resultId":"r1"}"#));
    Call { id: Text::new("c"), name: Text::new("refund"), arguments: Some(raw(r#"{"order":1}"#)), provider_state }
}

/// One call from its request to its result.
fn life_of_a_call(format: Format) -> Vec<Json> {
    let (call, approval_id) = (refund(), Text::new("apr_1"));
    let requests =
        vec![Request { approval_id: approval_id.clone(), call: call.clone(), may_have_lost_arguments: false }];
    let assistant = Assistant {
        text: Text::new(""),
        calls: vec![call.clone()],
        additional_content: None,
        requests,
        offered: None,
        is_partial: false,
    };
    let outcome = Outcome { text: Text::new("ok"), failed: false, interrupted: false };

    let mut rows = vec![format.assistant(&assistant, std::slice::from_ref(&call.name))];
    rows.extend(format.requests(&assistant.requests));
    rows.extend(format.decisions(&[Decision {
        approval_id: approval_id.clone(),
        approved: true,
        reason: None,
        by: None,
    }]));
    rows.extend(format.start(&call, Some(&approval_id), 2.0));
    rows.extend(format.results(&[(&call, &outcome)], 2.0));
    rows
}

fn step_of(rows: &[Json], is_marked: bool) -> Step {
    let mut steps = Steps::default();
    for row in rows {
        let (message, recorded_at) = (row.clone(), Text::new(""));
        let entry = Entry { position: 2.0, message, run_id: None, recorded_at, harness: Some(is_marked) };
        steps.push(&entry, &entry.read());
    }
    steps.all()[0].clone()
}

#[test]
fn each_format_reads_what_it_writes() {
    for format in [Format::Classic, Format::Current] {
        let step = step_of(&life_of_a_call(format), true);
        let progress = &step.calls[0];
        assert!(!step.is_unreadable && progress.is_approved() && progress.call.repeats(&refund()));
        assert_eq!((step.parked_in, progress.is_started), (Some(format), format.has_marks()));
        assert_eq!(progress.approval_id, Some(Text::new("apr_1")));
        assert!(progress.outcome.as_ref().unwrap().text.is("ok"));
    }
}

#[test]
fn current_rows_have_the_members_and_order_that_php_writes() {
    let rows = life_of_a_call(Format::Current);
    let expected = [
        r#"{"type":"assistant","content":"","tool_calls":[{"id":"c","name":"refund","arguments":{"order":1},"result_id":"r1","reasoning_id":null,"reasoning_summary":null}],"additional_content":{},"tool_approval_requests":[{"approval_id":"apr_1","tool_call_id":"c","arguments_format":1}],"harness_tool_names":["refund"]}"#,
        r#"{"type":"tool_result","tool_results":[],"tool_approval_responses":[{"approval_id":"apr_1","approved":true,"reason":null}]}"#,
        r#"{"type":"tool_result","tool_results":[],"tool_approval_responses":[],"harness_started":{"tool_call_id":"c","tool_name":"refund","approval_id":"apr_1"},"harness_answers_step":{"position":2}}"#,
        r#"{"type":"tool_result","tool_results":[{"tool_call_id":"c","tool_name":"refund","args":{"order":1},"result":"ok","tool_call_result_id":"r1","artifacts":[]}],"tool_approval_responses":[],"harness_answers_step":{"position":2}}"#,
    ];
    assert_eq!(rows.iter().map(|row| row.get()).collect::<Vec<_>>(), expected);
}

#[test]
fn a_start_counts_whoever_wrote_it() {
    let step = step_of(&life_of_a_call(Format::Current)[..3], false);
    assert!(step.calls[0].is_started && !step.is_unreadable && !step.parked_by.unwrap().is_marked);
}

#[test]
fn arguments_are_an_object_or_nothing() {
    let read = |given: Value| arguments::read(&raw(&given.to_string())).map(|json| json.get().to_owned());
    for empty in [json!(null), json!(""), json!("0"), json!([]), json!({}), json!(" [ ] "), json!("null")] {
        assert_eq!(read(empty).as_deref(), Some("{}"));
    }
    assert_eq!(read(json!("{ \"a b\": \"é\\\"\n\" }")).as_deref(), Some(r#"{"a b":"é\"\u000a"}"#));
    assert!(read(json!({ "07": "\0", "a": { "1": "1e999" } })).is_some());

    let deep = format!("{}1{}", r#"{"a":"#.repeat(501), "}".repeat(501));
    let texts = ["{", "1", "{\"a\":1 2}", "{\"a\":1e999}", "{\"a\":\"\\\n\"}", r#"{"a":"\ud800"}"#, "\"\\é", &deep];
    let values = [json!(0), json!(false), json!([1]), json!({ "7": 1 }), json!({ "a": { "\0b": 1 } })];
    for unusable in texts.into_iter().map(Value::from).chain(values) {
        assert_eq!(read(unusable.clone()), None, "{unusable}");
    }
}

#[test]
fn the_view_gives_each_call_one_result_and_drops_the_others() {
    let result = |id| json!({ "type": "tool_result", "tool_call_id": id, "result": "r" });
    let calls = json!([{ "id": "a", "name": "t" }, { "id": "b", "name": "t" }]);
    let thread = [
        result("x"),
        json!({ "type": "assistant", "tool_calls": calls }),
        json!({ "type": "user" }),
        result("a"),
        result("a"),
    ];
    let view = view::of(&thread.map(|message| raw(&message.to_string())), Format::Classic);
    let view = serde_json::to_value(view).unwrap();
    assert_eq!([&view[0], &view[1], &view[3], &view[4]], [&json!(1), &json!(3), &json!(2), &Value::Null]);
    assert_eq!((&view[2]["tool_call_id"], &view[2]["interrupted"]), (&json!("b"), &json!(true)));
}
