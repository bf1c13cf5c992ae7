//! A CSV of cases, as spreadsheets save it.

use std::{cmp::Reverse, path::Path};

use csv::{ReaderBuilder, StringRecord, Trim};
use voxfeed_io::OpenOptions;

use super::{
    files::Files,
    table::{Holds, Table, TableFile},
};
use crate::Result;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down the headings may stand, below a title and notes.
const MAX_ROWS_ABOVE: usize = 32;

pub(super) fn read(path: &Path, options: &OpenOptions) -> Result<Files> {
    let file = TableFile(path);
    let text = file.text(options)?;
    let (delimiter, rows_above, headings) = find_headings(&text).ok_or_else(|| {
        file.error("it has no column `image`; its first row must name the columns, as in `image,label,patient`")
    })?;

    let mut table = Table { headings: headings.iter().map(Into::into).collect(), rows: Vec::new() };
    for record in records(&text, delimiter).skip(rows_above + 1) {
        let record = record.map_err(|error| file.error(error))?;
        let line = format!("line {}", record.position().map_or(0, |at| line_at(at, &text)));
        if record.iter().skip(headings.len()).any(|cell| !cell.is_empty()) {
            let (found, delimiter) = (record.len(), char::from(delimiter));
            return Err(file.error(format!(
                "{line} has {found} cells for {} columns; put quotes around a cell that holds {delimiter:?}",
                headings.len()
            )));
        }
        if record.iter().any(|cell| !cell.is_empty()) && record != headings {
            let cells = (0..headings.len()).map(|at| record.get(at).unwrap_or_default().into());
            table.rows.push((line, cells.collect()));
        }
    }
    table.into_files(&file)
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    builder.from_reader(text.as_bytes()).into_records()
}

/// A record's position is where the one before it ends, and so lies before any empty lines.
fn line_at(position: &csv::Position, text: &str) -> u64 {
    let skipped =
        text.as_bytes()[position.byte() as usize..].iter().take_while(|it| b"\r\n".contains(it));
    position.line() + skipped.filter(|&&it| it == b'\n').count() as u64
}

/// The delimiter, the number of rows above the headings, and the headings. A title may be `Images`
/// too, so they are the fullest row that names a column of images.
fn find_headings(text: &str) -> Option<(u8, usize, StringRecord)> {
    let rows = DELIMITERS.into_iter().flat_map(|delimiter| {
        let rows = records(text, delimiter).take(MAX_ROWS_ABOVE).map_while(Result::ok);
        rows.enumerate().map(move |(above, row)| (delimiter, above, row))
    });
    let names_images =
        |cell: &str| [Holds::Images, Holds::Files].contains(&Holds::by_heading(cell));
    let filled = |row: &StringRecord| row.iter().filter(|cell| !cell.is_empty()).count();
    let candidates = rows.filter(|(.., row)| row.iter().any(names_images));
    candidates.min_by_key(|(_, above, row)| (Reverse(filled(row)), *above, Reverse(row.len())))
}
