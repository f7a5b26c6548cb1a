//! What statements give back. Every cell is text.

use std::borrow::Cow;

/// A row, while its driver still has the bytes.
pub type Cells<'a> = [Option<Cow<'a, str>>];

pub type Row = Vec<Option<String>>;

#[derive(Debug, Default)]
pub struct Outcome {
    pub rows: Vec<Row>,
    pub changed: u64,
}

impl Outcome {
    pub fn cell(&self, column: usize) -> Option<&str> {
        self.rows.first()?.get(column)?.as_deref()
    }

    pub fn integer(&self, column: usize) -> Option<i64> {
        self.cell(column)?.parse().ok()
    }
}

/// Takes one statement's rows as they arrive, in place of its outcome.
pub struct Scan<'a> {
    pub statement: usize,
    pub visit: &'a mut (dyn FnMut(&Cells) + Send),
}

/// Gathers the outcomes of statements that run in order.
#[derive(Default)]
pub struct Collector<'a> {
    scan: Option<Scan<'a>>,
    rows: Vec<Row>,
    pub outcomes: Vec<Outcome>,
}

impl<'a> Collector<'a> {
    pub fn new(scan: Option<Scan<'a>>) -> Self {
        Self { scan, ..Self::default() }
    }

    pub(super) fn row(&mut self, cells: Vec<Option<Cow<str>>>) {
        match &mut self.scan {
            Some(Scan { statement, visit }) if *statement == self.outcomes.len() => visit(&cells),
            _ => self.rows.push(cells.into_iter().map(|cell| cell.map(Cow::into_owned)).collect()),
        }
    }

    pub(super) fn end_statement(&mut self, changed: u64) {
        self.outcomes.push(Outcome { rows: std::mem::take(&mut self.rows), changed });
    }
}
