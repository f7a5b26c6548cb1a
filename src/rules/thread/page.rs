use serde::Deserialize;

use crate::rules::Answer;

/// Which messages to read: those `after` a position, then the `last` of those, then the first `limit`.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub struct Page {
    pub after: Option<u64>,
    pub last: Option<usize>,
    pub limit: Option<usize>,
}

/// Collects entries into JSON arrays small enough for V8's young generation, where they are cheapest.
#[derive(Default)]
pub(crate) struct Pages(Vec<String>);

impl Pages {
    const BYTES: usize = 96 << 10;

    pub fn push(&mut self, entry: &str) {
        match self.0.last_mut() {
            Some(page) if page.len() + entry.len() < Self::BYTES => page.extend([",", entry]),
            _ => {
                // Most answers are one short page; a second one is likely to fill.
                let mut page = String::with_capacity(if self.0.is_empty() { 0 } else { Self::BYTES + 1 });
                page.extend(["[", entry]);
                self.0.push(page);
            }
        }
    }

    pub fn finish(mut self) -> Answer {
        for page in &mut self.0 {
            page.push(']');
        }
        Answer::Pages(self.0)
    }
}
