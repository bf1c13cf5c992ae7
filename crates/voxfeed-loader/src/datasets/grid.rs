use std::{array::from_fn, sync::Arc};

use voxfeed_io::{Block, Placement, Volume};

use super::{Case, Place};
use crate::{BoxError, Context, Dataset, Error, Fingerprint, Result, Sample, error::ensure};

/// Overlapping tiles that cover [`Case`]s, for validation and inference. The cases come one after
/// the other, and the tiles of each in C order.
///
/// The last tile of each axis moves back to end at the edge. Only where the volume is smaller
/// than a tile does one reach past it.
///
/// The methods that describe the covered box are for the first case. [`cases`](Self::cases) gives a
/// grid for each.
#[derive(Clone, Debug)]
pub struct Grid {
    /// Each case, with the number of tiles up to its last.
    cases: Arc<[(Case, u64)]>,
    /// What places call the first case.
    first_number: usize,
    tiling: Tiling,
}

#[derive(Clone, Copy, Debug)]
struct Tiling {
    tile: [usize; 3],
    stride: [usize; 3],
}

impl Tiling {
    fn counts(&self, case: &Case) -> [usize; 3] {
        from_fn(|axis| {
            case.shape[axis].saturating_sub(self.tile[axis]).div_ceil(self.stride[axis]) + 1
        })
    }

    fn len(&self, case: &Case) -> u64 {
        self.counts(case).iter().fold(1, |len, &count| len.saturating_mul(count as u64))
    }

    fn start(&self, case: &Case, axis: usize, number: usize) -> usize {
        (number * self.stride[axis]).min(case.shape[axis].saturating_sub(self.tile[axis]))
    }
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
        Self::of_cases([case], shape, overlap)
    }

    /// Tiles of `shape` over each of `cases`, of which neighbours share at least `overlap` voxels
    /// along each axis.
    ///
    /// # Errors
    ///
    /// If there is no case, and where [`new`](Self::new) fails for any.
    pub fn of_cases(
        cases: impl IntoIterator<Item = Case>,
        shape: impl AsRef<[usize]>,
        overlap: impl AsRef<[usize]>,
    ) -> Result<Self> {
        let (cases, shape, overlap) = (Case::of_dataset(cases), shape.as_ref(), overlap.as_ref());
        let tile = Case::common_crop_shape(&cases, shape)?;
        let shared = cases[0].with_z("an overlap", overlap, 0)?;
        ensure((0..3).all(|axis| shared[axis] < tile[axis]), || {
            format!("the overlap {overlap:?} must be smaller than the tiles of {shape:?}")
        })?;
        let tiling = Tiling { tile, stride: from_fn(|axis| tile[axis] - shared[axis]) };
        let cases = cases.into_iter().scan(0, |end: &mut u64, case| {
            *end = end.saturating_add(tiling.len(&case));
            Some((case, *end))
        });
        Ok(Self { cases: cases.collect(), first_number: 0, tiling })
    }

    /// A grid for each case, whose tiles have the same [`Place`]s as here.
    pub fn cases(&self) -> impl ExactSizeIterator<Item = Self> {
        self.cases.iter().enumerate().map(|(number, (case, _))| Self {
            cases: [(case.clone(), self.tiling.len(case))].into(),
            first_number: self.first_number + number,
            tiling: self.tiling,
        })
    }

    /// The shape of the box that the tiles cover.
    pub fn shape(&self) -> &[usize] {
        self.first().shape()
    }

    /// The first volume, and the box of the case's grid that the tiles cover, with so many
    /// `channels`.
    pub fn region(&self, channels: usize) -> (&Volume, Block) {
        let ([z, y, x], [depth, height, width]) = (self.first().origin, self.first().shape);
        let first = self.volumes().next().expect("a case has a volume");
        (first, Block::new([0, z, y, x], [channels, depth, height, width]))
    }

    /// Where the voxels of the box that the tiles cover lie among those of the first volume.
    pub fn frame(&self) -> Placement {
        self.first().frame()
    }

    /// All the volumes that the tiles read.
    pub fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.cases.iter().flat_map(|(case, _)| case.volumes())
    }

    /// The shape of a tile.
    pub fn tile_shape(&self) -> &[usize] {
        &self.tiling.tile[3 - self.first().rank()..]
    }

    /// For each axis, where the tiles start, counted from the corner of the box that they cover.
    pub fn starts(&self) -> Vec<Vec<usize>> {
        let (case, counts) = (self.first(), self.tiling.counts(self.first()));
        let along = |axis| (0..counts[axis]).map(|at| self.tiling.start(case, axis, at)).collect();
        (3 - case.rank()..3).map(along).collect()
    }

    /// Where tile `index` lies, if there is such a tile.
    pub fn place(&self, index: u64) -> Option<Place> {
        let number = self.cases.partition_point(|&(_, end)| end <= index);
        let (case, _) = self.cases.get(number)?;
        let index = index - self.cases[..number].last().map_or(0, |&(_, end)| end);
        let [_, rows, columns] = self.tiling.counts(case).map(|count| count as u64);
        let numbers = [index / columns / rows, index / columns % rows, index % columns];
        let start = |axis| self.tiling.start(case, axis, numbers[axis] as usize);
        let origin = from_fn(|axis| case.origin[axis] + start(axis) as i64);
        Some(Place { case: self.first_number + number, origin })
    }

    fn first(&self) -> &Case {
        &self.cases[0].0
    }
}

impl Dataset for Grid {
    type Data = Place;

    fn len(&self) -> u64 {
        self.cases.last().map_or(0, |&(_, end)| end)
    }

    async fn sample(&self, index: u64, context: &mut Context) -> Result<Sample<Place>, BoxError> {
        let place =
            self.place(index).ok_or_else(|| Error::Invalid("the grid has no such tile".into()))?;
        let (case, _) = &self.cases[place.case - self.first_number];
        Ok(case.sample(place, self.tiling.tile, context).await?)
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let lengths = self.tiling.tile.into_iter().chain(self.tiling.stride);
        fingerprint.bytes("grid").floats(lengths.map(|length| length as f64));
        self.cases.iter().for_each(|(case, _)| case.fingerprint(fingerprint));
    }
}
