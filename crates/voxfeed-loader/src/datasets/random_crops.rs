use std::{array::from_fn, ops::Range};

use rand::RngExt;
use voxfeed_io::{Block, Placement};
use voxfeed_ops::SampleRng;

use super::{Case, Class, Place, case::overlap, class_index::Cell, weights::Weights};
use crate::{BoxError, Context, Dataset, Error, Fingerprint, Result, Sample, error::ensure};

const MAX_CELLS_TRIED: usize = 1000;

/// Boxes at random places in [`Case`]s, which are drawn in proportion to their size.
///
/// A crop lies within its case. Along an axis where the volume is shorter, the volume is centred
/// in the crop, between fill values.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomCrops {
    cases: Vec<Case>,
    by_size: Weights,
    shape: [usize; 3],
    len: u64,
    class_shares: Vec<ClassShare>,
    locality: Option<Locality>,
}

/// A share of the crops, which contain a voxel of some class.
#[derive(Clone, Debug)]
struct ClassShare {
    class: Class,
    share: f64,
    /// The cells that hold the class, each with the number of its case.
    cells: Vec<(usize, Cell)>,
    by_voxels: Weights,
}

#[derive(Clone, Copy, Debug)]
struct Locality {
    region: [usize; 3],
    crops: u64,
    mixed: u64,
}

impl RandomCrops {
    /// A dataset of `len` crops of `shape` in each epoch.
    ///
    /// # Errors
    ///
    /// If there is no case, or `shape` lacks a side from 1 to 2^24 for each axis or does not fit a
    /// case's region.
    pub fn new(
        cases: impl IntoIterator<Item = Case>,
        shape: impl AsRef<[usize]>,
        len: u64,
    ) -> Result<Self> {
        let cases = Vec::from_iter(cases);
        let shapes = cases.iter().map(|case| case.crop_shape(shape.as_ref()));
        let shape = shapes.reduce(Result::and);
        let shape = shape.ok_or_else(|| Error::Invalid("random crops need a case".into()))??;
        let size = |case: &Case| case.shape.iter().map(|&length| length as f64).product();
        let by_size = cases.iter().map(size).collect();
        Ok(Self { cases, by_size, shape, len, class_shares: Vec::new(), locality: None })
    }

    /// Lays `share` of the crops over a voxel of `class`, drawn evenly from all
    /// [indexed](Case::indexed) cases. The shares of all classes must not exceed 1.
    ///
    /// # Errors
    ///
    /// If the shares are out of range, an index was built without `class`, or no indexed case has a
    /// voxel of it.
    pub fn around(mut self, class: Class, share: f64) -> Result<Self> {
        let total =
            share + self.class_shares.iter().map(|class_share| class_share.share).sum::<f64>();
        // Shares such as 0.1 may add up to a hair more than 1.
        ensure(share >= 0.0 && total <= 1.0 + 1e-9, || {
            format!("the share {share} of {class} is negative, or brings all shares above 1")
        })?;
        let (mut cells, mut by_voxels) = (Vec::new(), Weights::default());
        for (number, case) in self.cases.iter().enumerate() {
            let Some((index, alignment)) = case.index() else { continue };
            let voxel_volume = alignment.step.iter().product::<f64>().abs().recip();
            let is_in_region = |cell: &&Cell| part_in_region(case, *alignment, cell).is_some();
            for cell in index.cells(class)?.iter().filter(is_in_region) {
                cells.push((number, *cell));
                by_voxels.push(cell.voxels * voxel_volume);
            }
        }
        ensure(!cells.is_empty(), || format!("no indexed case has a voxel of {class}"))?;
        self.class_shares.push(ClassShare { class, share, cells, by_voxels });
        Ok(self)
    }

    /// Fetches less from remote data, by taking `crops` crops from each `region`.
    ///
    /// `mixed` regions are open at once and take turns, so make that at least the batch size, and
    /// let the caches hold them all. Regions are placed as crops otherwise are.
    ///
    /// # Errors
    ///
    /// If `region` has other axes than a crop or is smaller, or `crops` or `mixed` is 0.
    pub fn locality(mut self, region: impl AsRef<[usize]>, crops: u32, mixed: u32) -> Result<Self> {
        let given = region.as_ref();
        let region = self.cases[0].with_z("a region's shape", given, 1)?;
        ensure((0..3).all(|axis| region[axis] >= self.shape[axis]), || {
            format!("a region of {given:?} is smaller than a crop")
        })?;
        ensure(crops > 0 && mixed > 0, || "locality needs at least one crop and region".into())?;
        self.locality = Some(Locality { region, crops: crops.into(), mixed: mixed.into() });
        Ok(self)
    }

    /// A case's number, and a voxel of the share's class in its region.
    async fn draw_voxel(
        &self,
        class_share: &ClassShare,
        rng: &mut SampleRng,
        context: &Context,
    ) -> Result<(usize, [i64; 3])> {
        // A cell on a region's edge may have all its voxels of the class outside.
        for _ in 0..MAX_CELLS_TRIED {
            let (number, cell) = class_share.cells[class_share.by_voxels.draw(rng)];
            let case = &self.cases[number];
            let (index, alignment) = case.index().expect("it has cells");
            let part = part_in_region(case, *alignment, &cell).expect("other cells were left out");
            let voxel = index.draw(class_share.class, cell, part, rng.random(), context).await?;
            let is_in_region =
                |at: &[i64; 3]| (0..3).all(|axis| region(case, axis).contains(&at[axis]));
            if let Some(mut voxel) =
                voxel.map(|voxel| on_grid(*alignment, voxel)).filter(is_in_region)
            {
                if index.rank() < case.rank() {
                    voxel[0] = case.origin[0] + rng.random_range(0..case.shape[0] as i64);
                }
                return Ok((number, voxel));
            }
        }
        Err(Error::Invalid(format!(
            "the cases' regions hold next to no voxel of {}",
            class_share.class
        )))
    }

    /// Places a box of `shape`, or of as much of it as the case has room for.
    async fn place(
        &self,
        shape: [usize; 3],
        rng: &mut SampleRng,
        context: &Context,
    ) -> Result<Place> {
        let mut point = rng.random::<f64>();
        let class_share = self.class_shares.iter().find(|class_share| {
            point -= class_share.share;
            point < 0.0
        });
        let (number, voxel) = match class_share {
            None => (self.by_size.draw(rng), None),
            Some(class_share) => {
                let (number, voxel) = self.draw_voxel(class_share, rng, context).await?;
                (number, Some(voxel))
            }
        };
        let case = &self.cases[number];
        let origin = from_fn(|axis| {
            let (first, side) = (case.origin[axis], shape[axis].min(case.shape[axis]) as i64);
            let last = first + case.shape[axis] as i64 - side;
            match voxel {
                Some(voxel) => (voxel[axis] - rng.random_range(0..side)).clamp(first, last),
                None => rng.random_range(first..=last),
            }
        });
        Ok(Place { case: number, origin })
    }
}

fn on_grid(alignment: Placement, voxel: [i64; 3]) -> [i64; 3] {
    alignment.index_of(voxel.map(|at| at as f64)).map(|at| at.round() as i64)
}

/// The region's voxels along `axis`, as the indexed labels see it. 2D labels have one slice for
/// all.
fn region(case: &Case, axis: usize) -> Range<i64> {
    if axis == 0 && case.index().is_some_and(|(index, _)| index.rank() == 2) {
        return 0..1;
    }
    case.origin[axis]..case.origin[axis] + case.shape[axis] as i64
}

/// The voxels of `cell` that lie in the case's region. Of a turned cell, that is all or nothing.
fn part_in_region(case: &Case, alignment: Placement, cell: &Cell) -> Option<Block> {
    if !alignment.is_upright() {
        let from = |origin: [i64; 3]| Placement::upright([1.0; 3], origin.map(|at| at as f64));
        let region = [0, 1, 2].map(|axis| region(case, axis));
        let in_region = from(cell.origin)
            .relative_to(alignment)
            .relative_to(from(region.clone().map(|it| it.start)));
        let lengths = region.map(|it| (it.end - it.start) as f64);
        return overlap(in_region, cell.shape.map(f64::from), lengths).then(|| cell.block());
    }
    let mut part = Block::new([0; 4], [1; 4]);
    for axis in 0..3 {
        let is_inside = |&at: &i64| region(case, axis).contains(&on_grid(alignment, [at; 3])[axis]);
        let along = cell.origin[axis]..cell.origin[axis] + i64::from(cell.shape[axis]);
        let (first, last) = (along.clone().find(is_inside)?, along.rev().find(is_inside)?);
        (part.origin[1 + axis], part.shape[1 + axis]) = (first, (last - first + 1) as usize);
    }
    Some(part)
}

impl Locality {
    /// The region of the sample at `position`. Regions close one by one, so that fetching is
    /// steady.
    fn region_of(&self, position: u64) -> u64 {
        let (turn, slot) = (position / self.mixed, position % self.mixed);
        (turn + slot * self.crops / self.mixed) / self.crops * self.mixed + slot
    }
}

impl Dataset for RandomCrops {
    type Data = Place;

    fn len(&self) -> u64 {
        self.len
    }

    async fn sample(&self, _: u64, context: &mut Context) -> Result<Sample<Place>, BoxError> {
        let (region, mut rng) = match self.locality {
            Some(locality) => {
                (locality.region, context.shared_rng(locality.region_of(context.position())))
            }
            None => (self.shape, context.rng().clone()),
        };
        let mut place = self.place(region, &mut rng, context).await?;
        if self.locality.is_none() {
            // A dataset that wraps this one goes on with fresh numbers.
            *context.rng() = rng;
        }
        let case = &self.cases[place.case];
        for (axis, origin) in place.origin.iter_mut().enumerate() {
            let slack = region[axis].min(case.shape[axis]) as i64 - self.shape[axis] as i64;
            *origin += if slack > 0 { context.rng().random_range(0..=slack) } else { slack / 2 };
        }
        Ok(case.sample(place, self.shape))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.bytes("random crops").floats(self.shape.map(|side| side as f64));
        self.cases.iter().for_each(|case| case.fingerprint(fingerprint));
        for ClassShare { class, share, by_voxels, .. } in &self.class_shares {
            let id = if let Class::Id(id) = class { format!("{id}") } else { String::new() };
            fingerprint.bytes(id).floats([*share, by_voxels.total()]);
        }
        if let Some(Locality { region, crops, mixed }) = self.locality {
            fingerprint.floats(region.map(|side| side as f64)).integer(crops).integer(mixed);
        }
    }
}
