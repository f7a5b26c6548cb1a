//! What a statement gives back. Drivers deliver every cell as text, and `FromRow` makes a struct of a row.

use std::borrow::Cow;

use super::statement::Statement;

/// A row, while its driver still has the bytes.
pub type Cells<'a> = [Option<Cow<'a, str>>];

/// A row's cells, taken in the order that they were selected.
pub struct Row(std::vec::IntoIter<Option<String>>);

impl Row {
    pub fn of(cells: &Cells) -> Self {
        Self(cells.iter().map(|cell| cell.as_deref().map(str::to_owned)).collect::<Vec<_>>().into_iter())
    }

    pub fn optional_text(&mut self) -> Option<String> {
        self.0.next().flatten()
    }

    /// NULL reads as an empty text.
    pub fn text(&mut self) -> String {
        self.optional_text().unwrap_or_default()
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Option<T> {
        self.optional_text()?.parse().ok()
    }
}

pub trait FromRow {
    fn from_row(row: &mut Row) -> Self;
}

impl FromRow for String {
    fn from_row(row: &mut Row) -> Self {
        row.text()
    }
}

/// NULL reads as 0.
impl FromRow for i64 {
    fn from_row(row: &mut Row) -> Self {
        row.number().unwrap_or(0)
    }
}

impl FromRow for f64 {
    fn from_row(row: &mut Row) -> Self {
        row.number().unwrap_or(0.0)
    }
}

#[derive(Debug, Default)]
pub struct Rows {
    cells: Vec<Vec<Option<String>>>,
    /// How many rows a write changed.
    pub changed: u64,
    /// The id of the first row that an INSERT made. Only MySQL reports it.
    pub inserted_id: Option<i64>,
}

impl Rows {
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    pub fn all<T: FromRow>(self) -> impl Iterator<Item = T> {
        self.cells.into_iter().map(|cells| T::from_row(&mut Row(cells.into_iter())))
    }

    pub fn first<T: FromRow>(self) -> Option<T> {
        self.all().next()
    }
}

pub type Visit<'a> = &'a mut (dyn FnMut(&Cells) + Send);

/// Where one statement's rows go: to `visit` as they arrive, or else into `rows`.
#[derive(Default)]
pub struct Sink<'a> {
    pub visit: Option<Visit<'a>>,
    pub rows: Rows,
}

/// Takes one statement's rows as they arrive, in place of its `Rows`.
pub struct Scan<'a> {
    pub statement: usize,
    pub visit: Visit<'a>,
}

impl<'a> Sink<'a> {
    pub fn for_each(statements: &[Statement], scan: Option<Scan<'a>>) -> Vec<Self> {
        let mut sinks: Vec<_> = statements.iter().map(|_| Self::default()).collect();
        if let Some(Scan { statement, visit }) = scan {
            sinks[statement].visit = Some(visit);
        }
        sinks
    }

    pub fn push(&mut self, cells: Vec<Option<Cow<str>>>) {
        match &mut self.visit {
            Some(visit) => visit(&cells),
            None => self.rows.cells.push(cells.into_iter().map(|cell| cell.map(Cow::into_owned)).collect()),
        }
    }
}
