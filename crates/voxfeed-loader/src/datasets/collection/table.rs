//! A table with a row for each case, from whichever kind of file.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use voxfeed_io::{ErrorKind, OpenOptions, store::Span};

use super::{
    columns::Records,
    files::Files,
    names::{self, is_number, is_separator, runs, shown, split_query, words},
    texts::Texts,
};
use crate::{Error, Result};

/// What a heading may have after `image`, `label` or `mask`, or in place of `image`.
const FILE_WORDS: [&str; 5] = ["", "path", "file", "filename", "filepath"];

pub(super) struct Table {
    pub headings: Vec<String>,
    /// What a message calls each row, and the row's cell for each heading.
    pub rows: Vec<(String, Vec<String>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    Images,
    Labels,
    Masks,
    /// Files of no stated kind, which are the images unless another column has those.
    Files,
    Values,
}

impl Holds {
    pub fn by_heading(heading: &str) -> Self {
        let heading = heading.to_lowercase().replace(is_separator, "");
        let is_about = |word: &str| {
            let rest = heading.strip_prefix(word).map(|rest| rest.trim_start_matches('s'));
            rest.is_some_and(|rest| {
                FILE_WORDS.contains(&rest) || word == "image" && is_number(rest)
            })
        };
        match () {
            () if is_about("image") || is_about("img") => Self::Images,
            () if ["label", "seg", "segmentation"].into_iter().any(is_about) => Self::Labels,
            () if is_about("mask") => Self::Masks,
            () if FILE_WORDS[1..].contains(&&*heading) => Self::Files,
            () => Self::Values,
        }
    }
}

/// The file that holds a table.
pub(super) struct TableFile<'a>(pub &'a Path);

impl TableFile<'_> {
    pub fn text(&self, options: &OpenOptions) -> Result<String> {
        let file = options
            .locate(self.0)?
            .read_existing(Span::Whole)
            .map_err(|it| it.at(shown(self.0)))?;
        let text = str::from_utf8(&file.bytes)
            .map_err(|_| self.error("it is not in UTF-8; save it with that encoding"))?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    pub fn error(&self, reason: impl Display) -> Error {
        voxfeed_io::Error::new(ErrorKind::InvalidInput, reason).at(shown(self.0)).into()
    }

    /// The path or URL that `name` stands for in this file.
    pub fn resolve(&self, name: &str) -> PathBuf {
        if name.contains("://") || name.starts_with('/') {
            return name.into();
        }
        let (own, name) = (self.0.to_string_lossy(), name.replace('\\', "/"));
        let (own, query) = split_query(&own);
        let (mut folder, mut name) =
            (own.trim_end_matches(|it| it != '/'), name.trim_start_matches("./"));
        // A bucket knows no `..`.
        while let Some(rest) = name
            .strip_prefix("../")
            .filter(|_| folder.contains("://") && folder.matches('/').count() > 3)
        {
            (folder, name) = (folder.trim_end_matches('/').trim_end_matches(|it| it != '/'), rest);
        }
        [folder, name, query].concat().into()
    }
}

impl Table {
    /// The cases, in the order of the rows.
    pub fn into_files(self, file: &TableFile) -> Result<Files> {
        let holds = self.holds();
        let columns = |wanted: Holds| holds.iter().positions(move |&it| it == wanted).collect_vec();
        let paths = |columns: &[usize]| -> Result<Vec<_>> {
            let path = |((row, cells), &at): (&(String, Vec<String>), &usize)| match &*cells[at] {
                "" => Err(file.error(format!("{row} has no {}", self.headings[at]))),
                name => Ok(file.resolve(name)),
            };
            self.rows.iter().cartesian_product(columns).map(path).collect()
        };
        let [images, labels, masks] = [Holds::Images, Holds::Labels, Holds::Masks].map(columns);
        if self.rows.is_empty() || images.is_empty() {
            return Err(file.error("it lists no image"));
        }
        if let Some(rivals) = [&labels, &masks].into_iter().find(|columns| columns.len() > 1) {
            let rivals = rivals.iter().map(|&at| &self.headings[at]).join("`, `");
            return Err(file.error(format!(
                "a case has one label and one mask, so keep only one of `{rivals}`"
            )));
        }

        let (channels, images) = (images.len(), paths(&images)?);
        let names = names::of_paths(images.iter().step_by(channels).map(PathBuf::as_path));
        let column = |at: usize| {
            (self.headings[at].clone(), self.rows.iter().map(|row| &row.1[at]).collect())
        };
        let values = columns(Holds::Values).into_iter().filter(|&at| !self.headings[at].is_empty());
        let records = Records::new(without_first_channel(names), values.map(column).collect());
        Ok(Files { records, images, labels: paths(&labels)?, masks: paths(&masks)? })
    }

    fn holds(&self) -> Vec<Holds> {
        let mut holds = self.headings.iter().map(|it| Holds::by_heading(it)).collect_vec();
        if let Some(at) = holds
            .iter()
            .position(|&it| it == Holds::Files)
            .filter(|_| !holds.contains(&Holds::Images))
        {
            holds[at] = Holds::Images;
        }
        let checked = |(at, holds)| match holds {
            Holds::Files => Holds::Values,
            // In a table for classification, `label` is the class.
            Holds::Labels | Holds::Masks if !self.names_files(at) => Holds::Values,
            holds => holds,
        };
        holds.into_iter().enumerate().map(checked).collect()
    }

    /// Whether a cell of the column has an extension, or all have a folder.
    fn names_files(&self, column: usize) -> bool {
        let has_extension = |cell: &str| {
            let ends =
                cell.split('.').skip(1).map(|end| end.split(['/', '?']).next().unwrap_or(end));
            ends.into_iter().any(|end| {
                (2..=4).contains(&end.len())
                    && words(end).eq([end])
                    && !runs(end).next().is_some_and(is_number)
            })
        };
        let mut cells = self.rows.iter().map(|row| &*row.1[column]);
        cells.clone().any(has_extension) || cells.all(|cell| cell.contains(['/', '\\']))
    }
}

/// `names` without nnU-Net's `_0000`, if all have it, so that they are the names that a pattern gives.
fn without_first_channel(names: Vec<String>) -> Texts {
    let cases: Option<Texts> = names.iter().map(|name| name.strip_suffix("_0000")).collect();
    cases.unwrap_or_else(|| names.iter().collect())
}
