use std::array::from_fn;

use voxfeed_io::{Block, Volume};

use super::{Case, Place};
use crate::{BoxError, Context, Dataset, Fingerprint, Result, Sample, error::ensure};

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

    /// The shape of the box that it covers.
    pub fn shape(&self) -> &[usize] {
        &self.case.shape[3 - self.case.rank()..]
    }

    /// The volume in whose voxels it counts, and the box of it that it covers, with so many `channels`.
    pub fn region(&self, channels: usize) -> (&Volume, Block) {
        let ([z, y, x], [depth, height, width]) = (self.case.origin, self.case.shape);
        let first = self.volumes().next().expect("a case has a volume");
        (first, Block::new([0, z, y, x], [channels, depth, height, width]))
    }

    /// All the volumes that its tiles read.
    pub fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.case.volumes()
    }

    /// The shape of a tile.
    pub fn tile_shape(&self) -> &[usize] {
        &self.tile[3 - self.case.rank()..]
    }

    /// For each axis, where its tiles start, counted from the corner of that box.
    pub fn starts(&self) -> Vec<Vec<usize>> {
        let along = |axis| (0..self.counts[axis]).map(|number| self.start(axis, number)).collect();
        (3 - self.case.rank()..3).map(along).collect()
    }

    /// Where tile `index` lies.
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
        Ok(self.case.sample(self.place(index).ok_or("the grid has no such tile")?, self.tile))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let lengths = self.tile.into_iter().chain(self.stride).map(|length| length as f64);
        self.case.fingerprint(fingerprint.bytes("grid").floats(lengths));
    }
}
