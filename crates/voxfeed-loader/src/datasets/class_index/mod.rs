mod cell;
mod class;
mod reservoir;

use std::{path::Path, sync::Arc};

pub(super) use cell::Cell;
pub use class::Class;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use voxfeed_io::{Block, Reader, Revision, Volume};
use voxfeed_kernels::{Match, labels::count_matches};
use voxfeed_ops::{
    Crop, Device,
    sampler::{Sampler, Values},
};

use self::{class::ignored_id, reservoir::Reservoir};
use crate::{
    Context, Error, Fingerprint, Result,
    error::{ensure, ensure_count},
    versioned_file,
};

/// The most cells of all classes together. While the index is built, a cell takes about 120 bytes.
const MAX_CELLS: usize = 1 << 18;
const MAX_CLASSES: usize = 256;
const CELLS_AT_ONCE: usize = 512;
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
        let info = labels.info();
        ensure(!info.data_type.is_float() && info.shape[0] == 1, || {
            let (location, channels, data_type) = (&info.location, info.shape[0], info.data_type);
            format!(
                "{location}: an index needs 1 channel of integers, not {channels} of {data_type}"
            )
        })?;
        ensure_count(classes.len(), MAX_CLASSES, || {
            format!("an index takes 1 to {MAX_CLASSES} classes, not {}", classes.len())
        })?;
        info.check_holds_ids()?;
        let revision = Revision::begin(labels)?;
        let matchers = classes.iter().copied().map(matcher).collect_vec();
        let mut tallies =
            classes.iter().map(|_| (0, Reservoir::new(MAX_CELLS / classes.len()))).collect_vec();
        let reader = Reader::builder().build()?;
        let mut sampler = Sampler::with_reader(device, CACHE_BYTES, reader.clone())?;

        let fill = Block::new([0, -1, -1, -1], [1; 4]);
        let is_fill_counted = count(&mut sampler, counted, &[fill], &matchers)?.contains(&1);
        let chunks: Box<dyn Iterator<Item = _>> = match is_fill_counted {
            // A file gives the same cells, and so the same crops, from a disk and from a server.
            _ if info.is_contiguous => Box::new(std::iter::once(Ok(info.bounds()))),
            true => Box::new(info.bounds().split(info.chunk_shape).map(Ok)),
            false => Box::new(reader.stored_chunks(counted)),
        };
        let cell_shape = if info.shape[1] == 1 { [1, 1, 128, 128] } else { [1, 32, 32, 32] };
        let cells = chunks.map_ok(|chunk| chunk.split(cell_shape)).flatten_ok();
        for cells in &cells.chunks(CELLS_AT_ONCE) {
            let cells: Vec<Block> = cells.try_collect()?;
            for cells in cells.into_iter().into_group_map_by(|cell| cell.shape).into_values() {
                let counts = count(&mut sampler, counted, &cells, &matchers)?;
                for (cell, counts) in cells.iter().zip(counts.chunks(classes.len())) {
                    let ([_, origin @ ..], [_, shape @ ..]) =
                        (cell.origin, cell.shape.map(|n| n as u8));
                    for ((total, kept), &count) in tallies.iter_mut().zip(counts) {
                        *total += u64::from(count);
                        if count > 0 {
                            kept.offer(Cell { origin, shape, voxels: count.into() });
                        }
                    }
                }
            }
        }
        let entry = |(class, (voxels, kept)): (_, (_, Reservoir))| ClassCells {
            class,
            voxels,
            cells: kept.finish(),
        };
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

    pub(super) fn rank(&self) -> usize {
        self.labels.info().axes.spatial_rank()
    }

    pub(super) fn cells(&self, class: Class) -> Result<&[Cell]> {
        let location = &self.labels.info().location;
        let missing = || Error::Invalid(format!("{location}: its index was built without {class}"));
        Ok(&self.entry(class).ok_or_else(missing)?.cells)
    }

    /// The voxel of `class` in `part` of `cell` that the uniform `random` picks, if there is any.
    pub(super) async fn draw(
        &self,
        class: Class,
        cell: Cell,
        part: Block,
        random: u32,
        context: &Context,
    ) -> Result<Option<[i64; 3]>> {
        let counted = self.labels.with_mask_as_nodata();
        let matcher = class.matcher(counted);
        let found = context.draw(Crop::of_block(counted, part), matcher, random).await?;
        // A saved index may have counted an id that is ignored now.
        let may_be_empty = part != cell.block() || matches!(matcher, Match::Neither(..));
        ensure(found.is_some() || may_be_empty, || {
            format!("{}: it has changed since its index was built", self.labels.info().location)
        })?;
        let ([_, z, y, x], [.., height, width]) = (part.origin, part.shape.map(|n| n as i64));
        let locate = |at: i64| [z + at / width / height, y + at / width % height, x + at % width];
        Ok(found.map(|at| locate(at.into())))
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

/// For each of the equally shaped `cells`, a count for each of `matchers`.
fn count(
    sampler: &mut Sampler,
    labels: &Volume,
    cells: &[Block],
    matchers: &[Match],
) -> Result<Vec<u32>> {
    let crops = cells.iter().map(|&cell| Crop::of_block(labels, cell)).collect_vec();
    let ids = sampler.sample(&crops, Values::Stored)?;
    let read =
        || -> voxfeed_ops::Result<_> { Ok(count_matches(ids.array(), matchers)?.into_bytes()?) };
    Ok(bytemuck::pod_collect_to_vec(&read()?))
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
