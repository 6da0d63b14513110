//! Tables for people, and long lists that are printed as their pages arrive.

use std::io::{Write, stdout};

use serde::Serialize;

use super::terminal::inert;

/// Every cell is made inert. Columns of numbers are set to the right, and an empty cell shows as a dash.
pub struct Table<const N: usize> {
    headings: Option<[&'static str; N]>,
    rows: Vec<[String; N]>,
    widths: [usize; N],
}

impl<const N: usize> Table<N> {
    pub fn new(headings: [&'static str; N]) -> Self {
        Self { headings: Some(headings), rows: Vec::new(), widths: headings.map(str::len) }
    }

    /// A whole table, without a last line break. With no rows it is empty.
    pub fn of(headings: [&'static str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
        let mut table = Self::new(headings);
        rows.into_iter().for_each(|row| table.add(row));
        table.take().trim_end().into()
    }

    pub fn add(&mut self, row: [String; N]) {
        let row = row.map(|cell| if cell.is_empty() { "-".into() } else { inert(&cell) });
        self.widths = std::array::from_fn(|column| self.widths[column].max(row[column].chars().count()));
        self.rows.push(row);
    }

    /// The lines that were added since the last call. The first of all come under the headings.
    pub fn take(&mut self) -> String {
        let rows = std::mem::take(&mut self.rows);
        let is_number = |cell: &str| cell.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') || cell == "-";
        let is_numeric: [bool; N] =
            std::array::from_fn(|column| column + 1 < N && rows.iter().all(|row| is_number(&row[column])));
        let headings = self.headings.take_if(|_| !rows.is_empty()).map(|headings| headings.map(String::from));
        let line = |row: [String; N]| {
            let cells = row.iter().zip(self.widths).enumerate().map(|(column, (cell, width))| match column {
                _ if column + 1 == N => cell.clone(),
                _ if is_numeric[column] => format!("{cell:>width$}"),
                _ => format!("{cell:width$}"),
            });
            cells.collect::<Vec<_>>().join("  ") + "\n"
        };
        headings.into_iter().chain(rows).map(line).collect()
    }
}

/// The start of a text that may be long.
pub fn clip(text: &str, chars_max: usize) -> String {
    text.char_indices().nth(chars_max).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// A table or a JSON array of any length, in the memory of one page.
pub struct Listing<const N: usize> {
    table: Option<Table<N>>,
    pub shown: usize,
}

impl<const N: usize> Listing<N> {
    pub fn new(is_json: bool, headings: [&'static str; N]) -> Self {
        Self { table: (!is_json).then(|| Table::new(headings)), shown: 0 }
    }

    pub fn print<T: Serialize>(&mut self, page: &[T], row: impl Fn(&T) -> [String; N]) -> anyhow::Result<()> {
        for item in page {
            match &mut self.table {
                Some(table) => table.add(row(item)),
                None => {
                    let before = if self.shown == 0 { '[' } else { ',' };
                    write!(stdout(), "{before}\n{}", inert(&serde_json::to_string(item)?))?;
                }
            }
            self.shown += 1;
        }
        Ok(write!(stdout(), "{}", self.table.as_mut().map(Table::take).unwrap_or_default())?)
    }

    /// Only people get the summary.
    pub fn end(self, summary: &str) -> anyhow::Result<()> {
        let of_json = if self.shown == 0 { "[]" } else { "\n]" };
        Ok(writeln!(stdout(), "{}", if self.table.is_some() { summary } else { of_json })?)
    }
}

#[test]
fn columns_line_up_and_cells_stay_on_their_line() {
    let rows = [["é", "7", "a\nb"], ["longer", "", ""]].map(|row| row.map(String::from));
    assert_eq!(
        Table::of(["NAME", "COUNT", "TEXT"], rows),
        "NAME    COUNT  TEXT\né           7  a\\u000ab\nlonger      -  -"
    );
}
