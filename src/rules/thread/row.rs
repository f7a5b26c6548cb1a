//! One stored entry of a thread: `position`, `message`, `run_id`, `recorded_at`.

use std::fmt::Write;

use crate::json::{Fields, Text};

pub(crate) struct Row {
    /// 0 if the stored position is not a number.
    pub position: u64,
    pub has_message: bool,
}

impl Row {
    /// Replaces `entry`, so that a run of them shares one buffer.
    pub fn render(entry: &mut String, position: u64, message: &[&str], run_id: Option<&Text>, recorded_at: &str) {
        entry.clear();
        _ = write!(entry, r#"{{"position":{position},"message":"#);
        entry.extend(message.iter().copied());
        entry.extend([r#","run_id":"#, run_id.map_or("null", Text::json), r#","recorded_at":""#, recorded_at, r#""}"#]);
    }

    /// Describes an entry that is known to be a JSON object.
    pub fn of(entry: &str) -> Self {
        Self::from_usual_opening(entry).unwrap_or_else(|| {
            let fields = Fields::of(Some(entry));
            let position = fields.get(&Text::new("position")).and_then(|json| json.parse::<f64>().ok());
            Self {
                position: position.unwrap_or(0.0) as u64,
                has_message: fields.get(&Text::new("message")).is_some_and(|json| json.starts_with('{')),
            }
        })
    }

    /// Every port opens an entry the same way, which saves a second pass over the message.
    fn from_usual_opening(entry: &str) -> Option<Self> {
        let (position, rest) = entry.strip_prefix(r#"{"position":"#)?.split_once(',')?;
        let has_message = rest.trim_start().strip_prefix(r#""message":"#)?.trim_start().starts_with('{');
        Some(Self { position: position.trim_start().parse().ok()?, has_message })
    }
}
