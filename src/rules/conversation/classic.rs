//! 0.0.0's rows: one for each result and each decision, and one for all of a step's requests.

use serde::{Deserialize, Serialize};

use super::row::{self, Member, Row};
use super::{Assistant, Call, Decision, Format, Json, Outcome, Request, ToolResult, Update};
use crate::json::{self, Fields, Text};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Written<'a> {
    User {
        content: &'a Text,
    },
    Assistant {
        content: &'a Text,
        tool_calls: Vec<Json>,
        #[serde(skip_serializing_if = "Option::is_none")]
        additional_content: Option<&'a Json>,
    },
    ToolApprovalRequest {
        approvals: Vec<Approval>,
    },
    ToolApprovalResponse {
        approval_id: &'a Text,
        approved: bool,
        reason: Option<&'a Text>,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<&'a Text>,
    },
    ToolResult {
        tool_call_id: &'a Text,
        name: &'a Text,
        result: &'a Text,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        failed: bool,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        interrupted: bool,
    },
}

#[derive(Serialize, Deserialize)]
struct Approval {
    id: Text,
    tool: Text,
    arguments: Json,
    /// Absent when the approval has its call's id, as it always does in 0.0.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Text>,
}

pub fn read_requests(row: &Row) -> Update {
    let listed = row::objects::<Approval>(row.approvals);
    let count = listed.len();
    let read = |Approval { id, tool, arguments, tool_call_id }| {
        let call_id = tool_call_id.unwrap_or_else(|| id.clone());
        let call = Call { id: call_id, name: tool, arguments: Some(arguments), provider_state: None };
        Request { approval_id: id, call, may_have_lost_arguments: false }
    };
    let requests: Vec<_> =
        listed.into_iter().flatten().filter(|approval| json::is_object(&approval.arguments)).map(read).collect();
    Update { is_partial: count == 0 || requests.len() < count, requests, ..Update::empty(Format::Classic) }
}

pub fn read_decision(row: &Row) -> Update {
    let decisions = decision_from(row.approval_id, row.approved, row.reason).into_iter().collect();
    Update { decisions, ..Update::empty(Format::Classic) }
}

/// Anything but `true` is a denial.
pub fn decision_from(approval_id: Member, approved: Member, reason: Member) -> Option<Decision> {
    Some(Decision {
        approval_id: row::text(approval_id)?,
        approved: row::is_true(approved),
        reason: row::text(reason),
        by: None,
    })
}

pub fn read_result(row: &Row) -> Update {
    let outcome = Outcome {
        text: row::result_text(row.result),
        failed: row::is_true(row.failed),
        interrupted: row::is_true(row.interrupted),
    };
    let tool = row::text(row.name);
    let results =
        row::text(row.tool_call_id).map(|call_id| ToolResult { call_id, tool, outcome }).into_iter().collect();
    Update { results, ..Update::empty(Format::Classic) }
}

pub fn user(prompt: &Text) -> Json {
    row::write(&Written::User { content: prompt })
}

pub fn assistant(assistant: &Assistant) -> Json {
    let write_call = |call: &Call| {
        let mut members = Fields::default();
        members.set(Text::new("id"), call.id.json());
        members.set(Text::new("name"), call.name.json());
        members.set(Text::new("arguments"), call.arguments_or_empty().get());
        members.extend(call.provider_fields());
        row::raw(&members.to_string())
    };
    let tool_calls = assistant.calls.iter().map(write_call).collect();
    let additional_content = assistant.additional_content.as_ref();
    row::write(&Written::Assistant { content: &assistant.text, tool_calls, additional_content })
}

pub fn requests(requests: &[Request]) -> Json {
    let write_request = |Request { approval_id, call, .. }: &Request| Approval {
        id: approval_id.clone(),
        tool: call.name.clone(),
        arguments: call.arguments_or_empty(),
        tool_call_id: (*approval_id != call.id).then(|| call.id.clone()),
    };
    row::write(&Written::ToolApprovalRequest { approvals: requests.iter().map(write_request).collect() })
}

pub fn decision(Decision { approval_id, approved, reason, by }: &Decision) -> Json {
    row::write(&Written::ToolApprovalResponse {
        approval_id,
        approved: *approved,
        reason: reason.as_ref(),
        by: by.as_ref(),
    })
}

pub fn result(call: &Call, Outcome { text, failed, interrupted }: &Outcome) -> Json {
    row::write(&Written::ToolResult {
        tool_call_id: &call.id,
        name: &call.name,
        result: text,
        failed: *failed,
        interrupted: *interrupted,
    })
}
