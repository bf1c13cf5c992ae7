//! A table of cases, and the cases that differ from the rest.

use std::{
    cmp::Reverse,
    io::{self, BufWriter, Write},
};

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value, json};
use voxfeed_io::{ArrayInfo, Volume};
use voxfeed_loader::datasets::{Case, Collection};

use super::{array::voxel_size, orientation};

/// How many cases a line names. JSON has all.
const MAX_NAMED: usize = 20;

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    #[serde(flatten)]
    image: Array<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<Array<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mask: Option<Array<'a>>,
    columns: Map<String, Value>,
}

/// One array of a case, which may have a file for each channel.
#[derive(Serialize)]
struct Array<'a> {
    files: Vec<&'a str>,
    shape: Vec<usize>,
    channels: usize,
    dtype: String,
    voxel_size: Option<Vec<Option<f64>>>,
    unit: Option<&'a str>,
    orientation: Option<String>,
    crs: Option<&'a str>,
}

/// Cases that share a value which most others do not have.
#[derive(Serialize)]
struct Difference<'a> {
    property: &'static str,
    value: String,
    usual: String,
    cases: Vec<&'a str>,
}

/// A heading, and the cell of each case that has the array in question.
type Column = (&'static str, fn(&Row) -> Option<String>);

const CHANNELS: Column = ("channels", |row| Some(row.image.channels.to_string()));
const DTYPE: Column = ("dtype", |row| Some(row.image.dtype.clone()));
const ORIENTATION: Column = ("orientation", |row| Some(row.image.orientation_text()));
const SHOWN: [Column; 8] = [
    ("case", |row| Some(row.name.into())),
    ("shape", |row| Some(row.image.shape.iter().join(","))),
    CHANNELS,
    DTYPE,
    ("voxel_size", |row| Some(row.image.voxel_size_text())),
    ORIENTATION,
    ("label", |row| row.label.as_ref().map(Array::summary)),
    ("mask", |row| row.mask.as_ref().map(Array::summary)),
];
const COMPARED: [Column; 6] = [
    ("dimensions", |row| Some(row.image.shape.len().to_string())),
    CHANNELS,
    DTYPE,
    ORIENTATION,
    ("label channels", |row| Some(row.label.as_ref()?.channels.to_string())),
    ("label orientation", |row| row.label.as_ref().map(Array::orientation_text)),
];

pub fn print(cases: &Collection, as_json: bool) -> Result<()> {
    let rows = rows(cases);
    let differences = COMPARED.iter().flat_map(|column| differences(&rows, column)).collect_vec();
    let mut out = BufWriter::new(io::stdout());
    if as_json {
        writeln!(out, "{}", json!({"cases": rows, "differences": differences}))?;
        return Ok(out.flush()?);
    }
    write_table(&mut out, &rows)?;
    match (rows.len(), differences.is_empty()) {
        (1, _) => writeln!(out, "\n1 case")?,
        (all, true) => {
            writeln!(out, "\n{all} cases, which agree in channels, type and orientation")?
        }
        (all, false) => writeln!(out, "\n{all} cases, of which these differ from the rest:")?,
    }
    for Difference { property, value, usual, cases } in &differences {
        let named = cases.iter().take(MAX_NAMED).map(|name| printable(name)).join(", ");
        let more = cases.get(MAX_NAMED..).filter(|rest| !rest.is_empty());
        let more = more.map(|rest| format!(" and {} more", rest.len())).unwrap_or_default();
        writeln!(out, "  {property} {value}, not {usual}: {named}{more}")?;
    }
    Ok(out.flush()?)
}

fn rows(cases: &Collection) -> Vec<Row<'_>> {
    // A heading that a table has twice names no one column.
    let columns =
        cases.columns().filter_map(|it| Some((it, cases.values::<String>(it).ok()?))).collect_vec();
    let row = |(at, (name, case))| {
        Some(Row {
            name,
            image: Array::of(case, Collection::IMAGE)?,
            label: Array::of(case, Collection::LABEL),
            mask: Array::of(case, Collection::MASK),
            columns: columns
                .iter()
                .map(|(heading, cells)| (heading.to_string(), json!(cells.get::<usize>(at))))
                .collect(),
        })
    };
    cases.names().zip(cases.iter()).enumerate().filter_map(row).collect()
}

impl<'a> Array<'a> {
    fn of(case: &'a Case, name: &'a str) -> Option<Self> {
        let files = case.volumes_of(name).map(Volume::info).collect_vec();
        let first: &ArrayInfo = files.first()?;
        Some(Self {
            files: files.iter().map(|it| &*it.location).collect(),
            shape: first.shape[4 - first.axes.spatial_rank()..].into(),
            channels: files.iter().map(|it| it.shape[0]).sum(),
            dtype: files.iter().map(|it| it.data_type.name()).unique().join("+"),
            voxel_size: voxel_size(first),
            unit: first.unit.as_deref(),
            orientation: orientation::of(first),
            crs: first.crs.as_deref(),
        })
    }

    fn orientation_text(&self) -> String {
        self.orientation.clone().unwrap_or("unknown".into())
    }

    fn voxel_size_text(&self) -> String {
        // Four digits hide the noise of a header's float32.
        let rounded = |side: f64| format!("{:.3e}", side.abs()).parse().unwrap_or(side).to_string();
        let Some(sides) = &self.voxel_size else { return "unknown".into() };
        let sides = sides.iter().map(|side| side.map_or("unknown".into(), rounded)).join(",");
        [&*sides].into_iter().chain(self.unit).join(" ")
    }

    /// Enough of its path to check the pairing by eye.
    fn summary(&self) -> String {
        self.files[0].rsplit('/').take(2).collect_vec().into_iter().rev().join("/")
    }
}

/// The cases whose cell in `column` is not the most common one. Among equally common ones, the first counts.
fn differences<'a>(rows: &[Row<'a>], &(property, cell): &Column) -> Vec<Difference<'a>> {
    let cells = rows.iter().enumerate().filter_map(|(at, row)| Some((cell(row)?, at)));
    let groups = cells.into_group_map().into_iter();
    let mut groups = groups.sorted_by_key(|(_, cases)| (Reverse(cases.len()), cases[0]));
    let Some((usual, _)) = groups.next() else { return Vec::new() };
    let difference = |(value, cases): (String, Vec<usize>)| {
        let cases = cases.into_iter().map(|at| rows[at].name).collect();
        Difference { property, value, usual: usual.clone(), cases }
    };
    groups.map(difference).collect()
}

fn write_table(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let column = |&(heading, cell): &Column| {
        let cells = rows.iter().map(|row| Some(printable(&cell(row)?)));
        let cells: Vec<String> =
            [Some(heading.into())].into_iter().chain(cells).collect::<Option<_>>()?;
        Some((cells.iter().map(|cell| cell.chars().count()).max()?, cells))
    };
    let columns = SHOWN.iter().filter_map(column).collect_vec();
    (0..=rows.len()).try_for_each(|at| {
        let line = columns.iter().map(|(width, cells)| format!("{:width$}", cells[at])).join("  ");
        writeln!(out, "{}", line.trim_end())
    })
}

/// A file's name may hold line breaks or a terminal's escape codes.
fn printable(text: &str) -> String {
    text.chars()
        .map(|it| if it.is_control() { it.escape_default().to_string() } else { it.into() })
        .collect()
}
