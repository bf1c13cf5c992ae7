mod cell;
mod class;
mod reservoir;
mod tally;

use std::{path::Path, sync::Arc};

pub(super) use cell::Cell;
pub use class::Class;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
pub(super) use tally::{cells_of, check_labels};
use voxfeed_io::{Reader, Revision, Volume};
use voxfeed_kernels::{Match, labels::count_matches};
use voxfeed_ops::{
    Device,
    sampler::{Sampler, Values},
};

use self::{class::ignored_id, tally::tally};
use crate::{Error, Fingerprint, Result, error::ensure_count, versioned_file};

const MAX_CLASSES: usize = 256;
const CELLS_COMPARED: usize = 16;
const VERSION: u32 = 2;
const CACHE_BYTES: usize = 128 << 20;

/// Where in a volume of labels some classes lie. Clones are cheap.
///
/// The index counts each class in cells of 32³ voxels. Of more than 2^18 cells it keeps a random
/// sample, weighted so that every voxel of a class is as likely to be drawn.
#[derive(Clone, Debug)]
pub struct ClassIndex {
    labels: Volume,
    contents: Arc<IndexContents>,
}

#[derive(Debug, Serialize, Deserialize)]
struct IndexContents {
    version: u32,
    /// The labels' [`identity`].
    labels: String,
    /// The state of the labels' files. Version 1 has none.
    revision: Option<Revision>,
    /// The id that was left out of the foreground.
    ignored: Option<i64>,
    classes: Vec<ClassCells>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct ClassCells {
    class: Class,
    voxels: u64,
    cells: Vec<Cell>,
}

impl ClassIndex {
    /// Counts up to 256 `classes` on `device`, in one pass over the chunks that exist.
    ///
    /// # Errors
    ///
    /// If `labels` is not one channel of integers or cannot be read, or there is no class or more
    /// than 256.
    pub fn build(
        labels: &Volume,
        classes: impl IntoIterator<Item = Class>,
        device: &Device,
    ) -> Result<Self> {
        // What `labels` remembers of its files may be older than they are.
        let now = labels.reopened()?;
        let counted = now.with_mask_as_nodata();
        let contents = Self::count(
            &now,
            counted,
            classes.into_iter().unique().collect(),
            |class| class.matcher(counted),
            device,
        )?;
        Ok(Self {
            labels: labels.clone(),
            contents: Arc::new(IndexContents { ignored: ignored_id(labels), ..contents }),
        })
    }

    /// Counts `classes`. `counted` is `labels` as the matchers are to see them.
    fn count(
        labels: &Volume,
        counted: &Volume,
        classes: Vec<Class>,
        matcher: impl Fn(Class) -> Match,
        device: &Device,
    ) -> Result<IndexContents> {
        check_labels(labels)?;
        ensure_count(classes.len(), MAX_CLASSES, || {
            format!("an index takes 1 to {MAX_CLASSES} classes, not {}", classes.len())
        })?;
        let revision = Revision::begin(labels)?;
        let matchers = classes.iter().copied().map(matcher).collect_vec();
        let reader = Reader::builder().build()?;
        let mut sampler = Sampler::with_reader(device, CACHE_BYTES, reader.clone())?;
        let tallies = tally(counted, matchers.len(), &reader, |crops| {
            let ids = sampler.sample(crops, Values::Stored)?;
            let read = || Ok(count_matches(ids.array(), &matchers)?.into_bytes()?);
            read().map_err(Error::Ops)
        })?;
        let entry = |(class, (voxels, cells))| ClassCells { class, voxels, cells };
        let classes = classes.into_iter().zip(tallies).map(entry).collect_vec();
        let (identity, revision) =
            (identity(labels, &classes, &reader)?, Some(revision.finish(&reader)?));
        Ok(IndexContents { version: VERSION, labels: identity, revision, ignored: None, classes })
    }

    /// Writes the index as JSON, for later runs and other ranks.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        versioned_file::save(&*self.contents, path.as_ref())
    }

    /// Reads what [`save`](Self::save) wrote for `labels`, and checks that none of their voxels has
    /// changed since.
    ///
    /// The check looks at each file's size and time, or its ETag. Only files that were copied or
    /// written are read.
    ///
    /// # Errors
    ///
    /// If the file is missing, damaged or of a newer version, or the labels have changed or cannot
    /// be read.
    pub fn load(path: impl AsRef<Path>, labels: &Volume) -> Result<Self> {
        let path = path.as_ref();
        let saved: IndexContents = versioned_file::load(path, "a class index", VERSION)?;
        let stale = || {
            let location = &labels.info().location;
            let reason = format!("it does not index {location} as that is now; build it again");
            Error::file(path, voxfeed_io::Error::invalid_input(reason))
        };
        let labels_now = labels.reopened()?;
        if saved.ignored.is_some_and(|id| Some(id) != ignored_id(&labels_now)) {
            return Err(stale());
        }
        if saved.labels
            != identity(&labels_now, &saved.classes, &Reader::builder().workers(1).build()?)?
        {
            return Err(stale());
        }
        let contents = match &saved.revision {
            Some(revision) => revision.holds_for(&labels_now)?.then_some(saved),
            None => saved.recounted(&labels_now)?,
        };
        Ok(Self { labels: labels.clone(), contents: Arc::new(contents.ok_or_else(stale)?) })
    }

    /// The exact number of voxels of `class`, if it was indexed.
    pub fn voxels(&self, class: Class) -> Option<u64> {
        self.entry(class).map(|entry| entry.voxels)
    }

    fn entry(&self, class: Class) -> Option<&ClassCells> {
        self.contents.classes.iter().find(|entry| entry.class == class)
    }

    pub(super) fn labels(&self) -> &Volume {
        &self.labels
    }

    pub(super) fn cells(&self, class: Class) -> Result<&[Cell]> {
        let location = &self.labels.info().location;
        let missing = || Error::Invalid(format!("{location}: its index was built without {class}"));
        Ok(&self.entry(class).ok_or_else(missing)?.cells)
    }
}

impl IndexContents {
    /// An index of version 1 with a revision, if a new pass over `labels` gives the same cells.
    fn recounted(self, labels: &Volume) -> Result<Option<Self>> {
        // Version 1 knew neither nodata nor masks.
        let matcher =
            |class| if let Class::Id(id) = class { Match::Only(id) } else { Match::AllBut(0) };
        let classes = self.classes.iter().map(|entry| entry.class).collect();
        let device = Device::cpu().or_else(|_| Device::best())?;
        let now = ClassIndex::count(labels, labels, classes, matcher, &device)?;
        // Cells follow the chunks, and so agree only if those have kept their shape.
        let is_same = self.classes == now.classes;
        Ok(is_same.then_some(Self { version: VERSION, revision: now.revision, ..self }))
    }
}

/// A hash of the labels' shape and type, and of the voxels in a few cells. Labels are mostly
/// zeros, so cells that hold a class tell more than any fixed place.
fn identity(labels: &Volume, classes: &[ClassCells], reader: &Reader) -> Result<String> {
    let mut fingerprint = Fingerprint::new();
    fingerprint.volume(labels);
    for cell in classes.iter().flat_map(|entry| &entry.cells).take(CELLS_COMPARED) {
        fingerprint.bytes(reader.read(labels, cell.block())?);
    }
    Ok(format!("{:016x}", fingerprint.settings()))
}
