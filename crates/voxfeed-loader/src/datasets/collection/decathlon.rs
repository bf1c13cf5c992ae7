//! A `dataset.json`: the lists of the Medical Segmentation Decathlon and MONAI, or the folders of nnU-Net v2.

use std::{collections::BTreeMap, path::Path};

use itertools::Itertools;
use serde_json::{Map, Value};
use voxfeed_io::OpenOptions;

use super::{
    files::{Files, Partners},
    names::natural_order,
    table::{Holds, Table, TableFile},
};
use crate::Result;

const TRAINING: &str = "training";

pub(super) fn read(path: &Path, list: Option<&str>, options: &OpenOptions) -> Result<Files> {
    let (file, list) = (TableFile(path), list.unwrap_or(TRAINING));
    let description: Map<String, Value> = serde_json::from_str(&file.text(options)?)
        .map_err(|error| file.error(format!("it is no dataset.json: {error}")))?;
    match (description.get("dataset"), description.get("file_ending"), description.get(list)) {
        (Some(Value::Object(cases)), ..) if list == TRAINING => {
            table(cases.iter().map(|(name, case)| (format!("the case {name}"), case)))
                .into_files(&file)
        }
        (_, Some(Value::String(ending)), _) => {
            let channels =
                description.get("channel_names").and_then(Value::as_object).map(Map::len);
            in_folders(&file, list, ending, channels, options)
        }
        (.., Some(Value::Array(cases))) => {
            let cases =
                cases.iter().zip(1..).map(|(case, at)| (format!("entry {at} of `{list}`"), case));
            table(cases).into_files(&file)
        }
        _ => Err(file.error(format!("it has neither a list `{list}` nor nnU-Net's `file_ending`"))),
    }
}

/// nnU-Net v2 lists no files, and has them in folders of fixed names.
fn in_folders(
    file: &TableFile,
    list: &str,
    ending: &str,
    channels: Option<usize>,
    options: &OpenOptions,
) -> Result<Files> {
    let (images, labels) = match list {
        TRAINING => ("imagesTr", Some(file.resolve(&format!("labelsTr/*{ending}")))),
        "test" => ("imagesTs", None),
        _ => {
            return Err(
                file.error(format!("nnU-Net has the lists `training` and `test`, and no `{list}`"))
            );
        }
    };
    let partners = Partners::find(labels.as_deref(), None, options)?;
    let files =
        Files::find(&file.resolve(&format!("{images}/*{ending}")), partners, true, options)?;
    match (channels, files.images.len() / files.records.len()) {
        // A picture may hold several channels, as its colours.
        (Some(named), found)
            if found != named && (found > 1 || ![".png", ".tif", ".tiff"].contains(&ending)) =>
        {
            Err(file.error(format!(
                "it names {named} channels, but {images} has {found} for each case"
            )))
        }
        _ => Ok(files),
    }
}

/// A table with a column for each key that any of `cases` has.
fn table<'a>(cases: impl Iterator<Item = (String, &'a Value)>) -> Table {
    let rows = cases.map(|(row, case)| (row, cells(case))).collect_vec();
    let headings = rows.iter().flat_map(|row| row.1.keys()).unique().cloned();
    let headings = headings.sorted_by(|a, b| natural_order(a, b)).collect_vec();
    let in_order = |(row, mut cells): (_, BTreeMap<_, _>)| {
        (row, headings.iter().map(|heading| cells.remove(heading).unwrap_or_default()).collect())
    };
    Table { rows: rows.into_iter().map(in_order).collect(), headings }
}

/// A case is an object or only its image, and an image is a file or a list of its channels' files.
fn cells(case: &Value) -> BTreeMap<String, String> {
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    let cells = |(key, value): (&str, &Value)| match value {
        Value::Array(files) if Holds::by_heading(key) == Holds::Images => {
            files.iter().zip(1..).map(|(file, at)| (format!("image {at}"), text(file))).collect()
        }
        Value::Array(files) if let [file] = &files[..] => vec![(key.into(), text(file))],
        _ => vec![(key.into(), text(value))],
    };
    match case {
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, value)| cells((key, value))).collect()
        }
        image => cells(("image", image)).into_iter().collect(),
    }
}
