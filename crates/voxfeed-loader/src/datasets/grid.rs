use std::array::from_fn;

use voxfeed_io::{Block, Volume};

use super::{Case, Place};
use crate::{BoxError, Context, Dataset, Error, Fingerprint, Result, Sample, error::ensure};

/// Overlapping tiles that cover a [`Case`], in C order, for validation and inference.
///
/// The last tile of each axis moves back to end at the edge. Only where the volume is smaller
/// than a tile does one reach past it.
#[derive(Clone, Debug)]
pub struct Grid {
    case: Case,
    tile: [usize; 3],
    stride: [usize; 3],
    counts: [usize; 3],
}

impl Grid {
    /// Tiles of `shape`, of which neighbours share at least `overlap` voxels along each axis.
    ///
    /// # Errors
    ///
    /// If `shape` or `overlap` lacks a number for each axis, the overlap is not smaller than a
    /// tile, or a tile does not fit the case's region or has a side above 2^24.
    pub fn new(
        case: Case,
        shape: impl AsRef<[usize]>,
        overlap: impl AsRef<[usize]>,
    ) -> Result<Self> {
        let (shape, overlap) = (shape.as_ref(), overlap.as_ref());
        let (tile, shared) = (case.crop_shape(shape)?, case.with_z("an overlap", overlap, 0)?);
        ensure((0..3).all(|axis| shared[axis] < tile[axis]), || {
            format!("the overlap {overlap:?} must be smaller than the tiles of {shape:?}")
        })?;
        let stride: [usize; 3] = from_fn(|axis| tile[axis] - shared[axis]);
        let counts =
            from_fn(|axis| case.shape[axis].saturating_sub(tile[axis]).div_ceil(stride[axis]) + 1);
        Ok(Self { case, tile, stride, counts })
    }

    /// The shape of the box that the tiles cover.
    pub fn shape(&self) -> &[usize] {
        &self.case.shape[3 - self.case.rank()..]
    }

    /// The volume in whose voxels the grid counts, and the box of it that the tiles cover, with so
    /// many `channels`.
    pub fn region(&self, channels: usize) -> (&Volume, Block) {
        let ([z, y, x], [depth, height, width]) = (self.case.origin, self.case.shape);
        let first = self.volumes().next().expect("a case has a volume");
        (first, Block::new([0, z, y, x], [channels, depth, height, width]))
    }

    /// All the volumes that the tiles read.
    pub fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.case.volumes()
    }

    /// The shape of a tile.
    pub fn tile_shape(&self) -> &[usize] {
        &self.tile[3 - self.case.rank()..]
    }

    /// For each axis, where the tiles start, counted from the corner of the box that they cover.
    pub fn starts(&self) -> Vec<Vec<usize>> {
        let along = |axis| (0..self.counts[axis]).map(|number| self.start(axis, number)).collect();
        (3 - self.case.rank()..3).map(along).collect()
    }

    /// Where tile `index` lies, if there is such a tile.
    pub fn place(&self, index: u64) -> Option<Place> {
        let [_, rows, columns] = self.counts.map(|count| count as u64);
        let numbers = [index / columns / rows, index / columns % rows, index % columns];
        let origin =
            |axis| self.case.origin[axis] + self.start(axis, numbers[axis] as usize) as i64;
        (index < self.len()).then(|| Place { case: 0, origin: from_fn(origin) })
    }

    fn start(&self, axis: usize, number: usize) -> usize {
        (number * self.stride[axis]).min(self.case.shape[axis].saturating_sub(self.tile[axis]))
    }
}

impl Dataset for Grid {
    type Data = Place;

    fn len(&self) -> u64 {
        self.counts.iter().fold(1, |len, &count| len.saturating_mul(count as u64))
    }

    async fn sample(&self, index: u64, _: &mut Context) -> Result<Sample<Place>, BoxError> {
        let place =
            self.place(index).ok_or_else(|| Error::Invalid("the grid has no such tile".into()))?;
        Ok(self.case.sample(place, self.tile))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let lengths = self.tile.into_iter().chain(self.stride).map(|length| length as f64);
        self.case.fingerprint(fingerprint.bytes("grid").floats(lengths));
    }
}
