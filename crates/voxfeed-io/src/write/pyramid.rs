//! Sharded OME-Zarr. Level 0 is a copy, and each further level is made from the last one on disk.

use std::{
    array::from_fn,
    iter,
    ops::{ControlFlow, Deref},
    path::Path,
};

use serde_json::Value;

use super::{
    ArraySpec, PendingOutput, Traversal, ome, replacing,
    shards::ShardedArray,
    traversal,
    zarr::{self, chunk_shape},
};
use crate::{
    ArrayInfo, Block, Error, OpenOptions, Reader, Result, Volume, formats::zarr::OmeImage,
};

/// Far more than a plain array may have, since absent chunks are neither read nor written.
pub(super) const MAX_BYTES: usize = 1 << 50;
/// The time that making a level takes for each voxel of the one before, relative to copying.
const HALVING_COST: f64 = 0.5;

/// Writes a volume as sharded OME-Zarr 0.5 with a pyramid, in bounded memory.
///
/// It keeps all [open time points](Volume::open_time_points), and an OME-Zarr image's label images.
/// This crate does no arithmetic on voxels, so the caller supplies the halving. Most programs use
/// `voxfeed::Conversion`, which does.
#[derive(Clone, Debug)]
#[must_use]
pub struct PyramidWriter<'a> {
    source: &'a Volume,
    is_labels: bool,
    levels: Option<usize>,
}

/// A box of one level, which a [`PyramidWriter`] gives its caller to halve.
#[non_exhaustive]
pub struct Piece<'a> {
    /// The level that the box is part of. If that has an alpha, the box has all channels.
    pub level: &'a ArrayInfo,
    /// Whether the voxels are ids.
    pub is_labels: bool,
    /// The box's CZYX shape.
    pub shape: [usize; 4],
    /// The box's voxels, in C order.
    pub voxels: &'a [u8],
}

/// An image of the output: the source, or one of its label images.
struct Pyramid {
    /// The image's folder within the output.
    path: String,
    source: Volume,
    /// The OME-Zarr image that the source is a level of, if it is one.
    ome: Option<OmeImage>,
    is_labels: bool,
    levels: Vec<ArraySpec>,
}

/// The state of a whole conversion.
struct Writing<'a, H, P> {
    output: &'a PendingOutput,
    reader: Reader,
    halve: H,
    progress: P,
    /// The cost of what is done, and of all.
    done: f64,
    total: f64,
}

impl<'a> PyramidWriter<'a> {
    /// A writer of `source` and its pyramid. `is_labels` says that the voxels are ids.
    pub fn new(source: &'a Volume, is_labels: bool) -> Self {
        Self { source, is_labels, levels: None }
    }

    /// Sets the number of levels, level 0 included. By default the last is the first to fit in one chunk.
    pub fn levels(mut self, levels: usize) -> Self {
        self.levels = Some(levels);
        self
    }

    /// Writes the image to `path`, and replaces an earlier output there.
    ///
    /// `halve` returns half as many voxels as it is given, rounded up, along each of Z, Y and X.
    /// Blocks of nothing but the fill value are not passed to it.
    /// `progress` is told the fraction that is done, and may break off.
    ///
    /// # Errors
    ///
    /// If the source cannot be read, `path` would change it or must not be replaced, the number of levels is
    /// impossible, `halve` fails, or `progress` breaks off.
    pub fn write<B: Deref<Target = [u8]>, E: From<Error>>(
        self,
        path: impl AsRef<Path>,
        halve: impl FnMut(Piece) -> Result<B, E>,
        progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<(), E> {
        let path = path.as_ref();
        let refuse = |error: Error| error.at(path.display());
        let mut main =
            Pyramid::new(String::new(), self.source.clone(), self.is_labels).map_err(refuse)?;
        keep_levels(&mut main.levels, self.levels).map_err(refuse)?;
        replacing::check_apart(path, self.source)?;
        let (names, mut images) = (main.label_names()?, vec![main]);
        for name in &names {
            let source = self.open_labels(name)?;
            // Some tools file a map of probabilities among the labels.
            let are_ids = source.info().check_holds_ids().is_ok();
            let mut labels =
                Pyramid::new(format!("labels/{name}"), source, are_ids).map_err(refuse)?;
            labels.levels.truncate(images[0].levels.len());
            images.push(labels);
        }

        let output = PendingOutput::new(path)?;
        let create = |path: &str, node| {
            zarr::create_node(&output.path().join(path), &node).map_err(|cause| output.error(cause))
        };
        if !names.is_empty() {
            create("labels", ome::labels_group(&names))?;
        }
        for folder in
            names.iter().flat_map(|name| name.match_indices('/').map(|(end, _)| &name[..end]))
        {
            create(&format!("labels/{folder}"), ome::plain_group())?;
        }
        let total = images.iter().map(Pyramid::cost).sum();
        let mut writing = Writing {
            output: &output,
            reader: traversal::reader()?,
            halve,
            progress,
            done: 0.0,
            total,
        };
        for image in &images {
            let reduction = if image.is_labels { "mode" } else { "mean" };
            let labels = if image.path.is_empty() { &names[..] } else { &[] };
            let attributes = image.ome.as_ref().map_or(&Value::Null, |ome| &ome.attributes);
            let group =
                ome::image_group(&image.source, attributes, &image.levels, reduction, labels);
            create(&image.path, group)?;
            for (time, source) in image.source.each_time_point().enumerate() {
                writing.time_point(image, time, storable(&source?))?;
            }
        }
        Ok(output.publish()?)
    }

    /// At the source's level, or at their coarsest if they have fewer.
    fn open_labels(&self, name: &str) -> Result<Volume> {
        let finest = self.source.labels_at(name, 0)?;
        let level = self.source.origin().map_or(0, |origin| origin.options.level);
        match level.min(finest.info().levels - 1) {
            0 => Ok(finest),
            level => finest.level(level),
        }
    }
}

/// Zarr has no masks, so one that is not a channel becomes a nodata.
fn storable(source: &Volume) -> &Volume {
    if source.info().alpha.is_some() { source } else { source.with_mask_as_nodata() }
}

impl Pyramid {
    /// With all levels down to a single voxel.
    fn new(path: String, source: Volume, is_labels: bool) -> Result<Self> {
        let info = storable(&source).info();
        if is_labels {
            info.check_holds_ids()?;
        }
        let mut finest =
            ArraySpec { time_points: source.open_time_points(), ..ArraySpec::of(info) };
        finest.extra.is_labels = is_labels;
        finest.check(MAX_BYTES)?;
        let (ome, levels) = (OmeImage::of(source.info())?, all_levels(finest));
        Ok(Self { path, source, ome, is_labels, levels })
    }

    fn label_names(&self) -> Result<Vec<String>> {
        let Some(image) = &self.ome else { return Ok(Vec::new()) };
        image.labels().map_err(|error| error.context("its labels").at(&image.group))
    }

    /// The work of making level `number` at one time point.
    fn cost_of(&self, number: usize) -> f64 {
        let read = &self.levels[number.saturating_sub(1)];
        (read.bytes() / read.time_points).max(1) as f64
            * if number == 0 { 1.0 } else { HALVING_COST }
    }

    fn cost(&self) -> f64 {
        (0..self.levels.len()).map(|number| self.cost_of(number)).sum::<f64>()
            * self.levels[0].time_points as f64
    }
}

impl<B, E, H, P> Writing<'_, H, P>
where
    B: Deref<Target = [u8]>,
    E: From<Error>,
    H: FnMut(Piece) -> Result<B, E>,
    P: FnMut(f64) -> ControlFlow<()>,
{
    fn time_point(&mut self, image: &Pyramid, time: usize, source: &Volume) -> Result<(), E> {
        let (output, reader) = (self.output, &self.reader);
        let failed = |cause| output.error(cause);
        let mut finer: Option<ShardedArray> = None;
        for (number, spec) in image.levels.iter().enumerate() {
            let path = output.path().join(&image.path).join(number.to_string());
            let mut level = ShardedArray::create(path, spec.clone(), time).map_err(failed)?;
            let cost = image.cost_of(number);
            let report = |fraction: f64| {
                (self.progress)(((self.done + fraction * cost) / self.total).min(1.0))
            };
            if let Some(finer) = finer {
                let volume = &OpenOptions::default().time(time).open(&finer.path)?;
                // A shard is 8 chunks long, and a chunk at most doubles, so shards hold whole pieces.
                let [_, z, y, x] = level.chunk_shape.map(|length| 2 * length);
                let channels = if spec.extra.alpha.is_some() { spec.shape[0] } else { 1 };
                let store = |piece: Block, voxels: &[u8]| -> Result<(), E> {
                    let ([channel, z, y, x], shape) = (piece.origin, piece.shape);
                    let half = Block::new([channel, z / 2, y / 2, x / 2], halved(shape));
                    let voxels = (self.halve)(Piece {
                        level: volume.info(),
                        is_labels: image.is_labels,
                        shape,
                        voxels,
                    })?;
                    if voxels.len() != half.voxels() * spec.data_type.size() {
                        let message = format!("{shape:?} halved is not {} bytes", voxels.len());
                        return Err(output.error(Error::invalid_input(message)).into());
                    }
                    Ok(level.write(half, &voxels).map_err(failed)?)
                };
                Traversal {
                    volume,
                    write_unit: [channels, z, y, x],
                    skips_fill: true,
                    output,
                    reader,
                }
                .run(&finer.occupied(), store, report)?;
            } else {
                let traversal = Traversal {
                    volume: source,
                    write_unit: level.chunk_shape,
                    skips_fill: true,
                    output,
                    reader,
                };
                traversal.run(
                    &[spec.bounds()],
                    |piece, voxels| level.write(piece, voxels).map_err(failed),
                    report,
                )?;
            }
            (finer, self.done) = (Some(level), self.done + cost);
        }
        Ok(())
    }
}

/// The levels of a pyramid, down to a single voxel.
pub(super) fn all_levels(finest: ArraySpec) -> Vec<ArraySpec> {
    let next = |level: &ArraySpec| {
        let (shape, extra) =
            (halved(level.shape), level.extra.clone().of_frame(Some(ome::halving(level.shape))));
        (shape != level.shape).then(|| ArraySpec { shape, extra, ..level.clone() })
    };
    iter::successors(Some(finest), next).collect()
}

/// Keeps `count` of all `levels`, or else those down to the first that fits in one chunk.
pub(super) fn keep_levels(levels: &mut Vec<ArraySpec>, count: Option<usize>) -> Result<()> {
    let is_one_chunk =
        |level: &ArraySpec| (1..4).all(|axis| level.shape[axis] <= chunk_shape(level.shape)[axis]);
    let count =
        count.unwrap_or_else(|| 1 + levels.iter().take_while(|level| !is_one_chunk(level)).count());
    if !(1..=levels.len()).contains(&count) {
        let (lengths, most) = (levels[0].lengths(), levels.len());
        return Err(Error::invalid_input(format!(
            "a pyramid of {lengths:?} has 1 to {most} levels, not {count}"
        )));
    }
    levels.truncate(count);
    Ok(())
}

pub(super) fn halved(shape: [usize; 4]) -> [usize; 4] {
    from_fn(|axis| if axis == 0 { shape[0] } else { shape[axis].div_ceil(2) })
}
