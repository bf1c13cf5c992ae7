//! Many cases, found by a pattern or listed in a table.

mod alike;
mod builder;
mod channel_names;
mod channels;
mod columns;
mod decathlon;
mod files;
mod folds;
mod names;
mod pairing;
mod picks;
mod preparing;
mod spreadsheet;
mod table;
mod texts;

use std::{fmt, iter::Cloned, ops::Index, path::Path, slice, sync::Arc, vec};

use rayon::prelude::*;

use self::columns::Records;
pub use self::{builder::CollectionBuilder, columns::Classes};
use super::Case;
use crate::Result;

/// Named cases in a fixed order, such as a folder of scans with their labels.
///
/// A case's arrays are called `image`, `label` and `mask`. A collection goes wherever cases do.
///
/// ```no_run
/// # mod voxfeed { pub use voxfeed_loader::*; }
/// use voxfeed::datasets::{Collection, RandomCrops};
///
/// let cases = Collection::labelled("imagesTr/*.nii.gz", "labelsTr/*.nii.gz")?;
/// let (training, validation) = cases.fold(0, 5)?;
/// let crops = RandomCrops::new(training, [96; 3], 10_000)?;
/// # Ok::<(), voxfeed_loader::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Collection {
    cases: Vec<Case>,
    /// Each case's number among the records.
    rows: Vec<usize>,
    /// The records of all cases that were opened together, so that folds agree on their classes.
    records: Arc<Records>,
}

impl Collection {
    /// The name of each case's image.
    pub const IMAGE: &str = "image";
    /// The name of each case's labels, if there are any.
    pub const LABEL: &str = "label";
    /// The name of each case's mask, if there is one.
    pub const MASK: &str = "mask";

    /// Starts a collection of the cases that `source` names, locally or in a bucket. That is one of:
    ///
    /// - a pattern with `*`, `?`, `[a-z]`, `{this,that}` or `**`, such as `"images/*.nii.gz"`;
    /// - a `.csv` or `.tsv` with a column `image`, and perhaps `label`, `mask` and others;
    /// - a `dataset.json` of the Medical Segmentation Decathlon, MONAI or nnU-Net v2;
    /// - one array.
    pub fn builder(source: impl AsRef<Path>) -> CollectionBuilder {
        CollectionBuilder::new(source.as_ref())
    }

    /// Opens the cases that a [`source`](Self::builder) names, reading only their metadata.
    ///
    /// # Errors
    ///
    /// If nothing matches, a table is malformed, a case lacks a channel, or a file cannot be opened.
    pub fn open(source: impl AsRef<Path>) -> Result<Self> {
        Self::builder(source).open()
    }

    /// Opens the cases that the pattern `images` names, each with the file of its name among `labels`.
    ///
    /// # Errors
    ///
    /// If a file has no partner or several, cannot be opened, or does not line up with its partner.
    pub fn labelled(images: impl AsRef<Path>, labels: impl AsRef<Path>) -> Result<Self> {
        Self::builder(images).labels(labels).open()
    }

    /// The number of cases.
    pub fn len(&self) -> usize {
        self.cases.len()
    }

    /// Whether there is no case. A collection that was opened, and each fold of one, has at least one.
    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    /// The cases, in order.
    pub fn iter(&self) -> slice::Iter<'_, Case> {
        self.cases.iter()
    }

    /// Each case's name: the part of its image's path that tells it from the others, without an extension or a channel.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.rows.iter().map(|&row| self.records.name(row))
    }

    /// Changes each case, on all cores. The cases keep their names and columns.
    ///
    /// # Errors
    ///
    /// With the error of the first case for which `change` fails.
    pub fn try_map(self, change: impl Fn(Case) -> Result<Case> + Sync) -> Result<Self> {
        let cases: Vec<_> = self.cases.into_par_iter().map(&change).collect();
        Ok(Self { cases: cases.into_iter().collect::<Result<_>>()?, ..self })
    }

    /// The cases at the positions that `keep` is true for.
    fn filtered(&self, keep: impl Fn(usize) -> bool) -> Self {
        let kept = (0..self.len()).filter(|&at| keep(at));
        let (cases, rows) = kept.map(|at| (self.cases[at].clone(), self.rows[at])).unzip();
        Self { cases, rows, records: Arc::clone(&self.records) }
    }
}

impl Index<usize> for Collection {
    type Output = Case;

    fn index(&self, at: usize) -> &Case {
        &self.cases[at]
    }
}

impl IntoIterator for Collection {
    type Item = Case;
    type IntoIter = vec::IntoIter<Case>;

    fn into_iter(self) -> Self::IntoIter {
        self.cases.into_iter()
    }
}

/// Gives clones, which are cheap, so that a dataset can take `&collection`.
impl<'a> IntoIterator for &'a Collection {
    type Item = Case;
    type IntoIter = Cloned<slice::Iter<'a, Case>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter().cloned()
    }
}

impl fmt::Debug for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Collection({})", names::listed(self.names()))
    }
}
