//! What is known of each case besides its voxels: its name, its folder and its row of a table.

use std::{fmt::Display, path::Path, str::FromStr};

use itertools::Itertools;

use super::{Collection, names::natural_order, texts::Texts};
use crate::{Error, Result};

/// The column that every collection has.
const FOLDER: &str = "folder";

/// The names and the cells of all cases.
pub(super) struct Records {
    names: Texts,
    /// Each column's heading, and its cell for each case.
    columns: Vec<(String, Texts)>,
}

/// The class of each case of a [`Collection`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Classes {
    /// The names of all classes, sorted with `2` before `10`. All folds of a collection have the same.
    pub names: Vec<String>,
    /// For each case, the position of its class among the `names`.
    pub indices: Vec<usize>,
}

impl Records {
    pub fn new(names: Texts, columns: Vec<(String, Texts)>) -> Self {
        Self { names, columns }
    }

    pub fn of_names(names: Texts) -> Self {
        Self::new(names, Vec::new())
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn name(&self, row: usize) -> &str {
        &self.names[row]
    }

    /// Adds the column `folder`, unless a table has its own. `images` has each case's first file.
    pub fn add_folders<'a>(&mut self, images: impl Iterator<Item = &'a str>) {
        let folder = |(name, image): (&str, &str)| match name.rsplit('/').nth(1) {
            Some(folder) => folder.into(),
            None => Path::new(image)
                .parent()
                .and_then(Path::file_name)
                .unwrap_or_default()
                .display()
                .to_string(),
        };
        if self.column(FOLDER).is_err() {
            self.columns.push((FOLDER.into(), self.names.iter().zip(images).map(folder).collect()));
        }
    }

    fn column(&self, heading: &str) -> Result<&Texts> {
        let wanted = heading.trim().to_lowercase();
        let fault =
            match self.columns.iter().filter(|it| it.0.to_lowercase() == wanted).at_most_one() {
                Ok(Some((_, cells))) => return Ok(cells),
                Ok(None) => "no column",
                Err(_) => "more than one column",
            };
        let known = self.columns.iter().map(|it| &it.0).join(", ");
        Err(Error::Invalid(format!(
            "the cases have {fault} `{heading}`; their columns are: {known}"
        )))
    }
}

impl Collection {
    /// The headings of the table's columns that name no files, and `folder`, which every collection has.
    ///
    /// A case's `folder` is the last folder in its [name](Self::names), or else the one that holds its image.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &str> {
        self.records.columns.iter().map(|(heading, _)| &**heading)
    }

    /// Each case's value in a [column](Self::columns), whose heading may have any letter case.
    ///
    /// # Errors
    ///
    /// If there is no such column, or a cell is not a `T`.
    pub fn values<T: FromStr<Err: Display>>(&self, column: &str) -> Result<Vec<T>> {
        let cells = self.records.column(column)?;
        let value = |&row: &usize| {
            let (name, cell) = (self.records.name(row), &cells[row]);
            cell.parse().map_err(|error| {
                Error::Invalid(format!("the case {name} has {cell:?} as its `{column}`: {error}"))
            })
        };
        self.rows.iter().map(value).collect()
    }

    /// Each case's class, of which there is one for each text in a [column](Self::columns). For a
    /// folder of each class, as in `"train/*/*.jpg"`, that column is `folder`.
    ///
    /// # Errors
    ///
    /// If there is no such column, or a case's cell is empty.
    pub fn classes(&self, column: &str) -> Result<Classes> {
        let all = self.records.column(column)?.iter().filter(|cell| !cell.is_empty()).unique();
        let names = all.map(String::from).sorted_by(|a, b| natural_order(a, b)).collect_vec();
        let index = |cell: &str| names.partition_point(|name| natural_order(name, cell).is_lt());
        Ok(Classes { indices: self.filled_cells(column)?.into_iter().map(index).collect(), names })
    }

    /// Each case's cell in `column`, none of which may be empty.
    pub(super) fn filled_cells(&self, column: &str) -> Result<Vec<&str>> {
        let cells = self.records.column(column)?;
        let cell = |&row: &usize| match &cells[row] {
            "" => Err(Error::Invalid(format!(
                "the case {} has no `{column}`",
                self.records.name(row)
            ))),
            cell => Ok(cell),
        };
        self.rows.iter().map(cell).collect()
    }
}
