//! The voxels of a class that crops are laid over.

use std::{
    array::from_fn,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rand::RngExt;
use voxfeed_io::{Block, Placement};
use voxfeed_ops::{Crop, SampleRng};

use crate::{
    Context, Error, Fingerprint, Result,
    datasets::{
        Case, Class,
        case::{Labels, overlap},
        class_index::{Cell, cells_of, check_labels},
        weights::Weights,
    },
    error::ensure,
};

const MAX_CELLS_TRIED: usize = 1000;
/// Cases are drawn by weight until one has the class, at most this often for each case there is.
const DRAWS_PER_CASE: usize = 16;

/// A share of the crops, which contain a voxel of some class.
#[derive(Clone, Debug)]
pub(super) struct ClassShare {
    class: Class,
    pub share: f64,
    source: CellSource,
}

#[derive(Clone, Debug)]
enum CellSource {
    /// The cells of all indexed cases, each with the number of its case.
    Indices { cells: Vec<(usize, Cell)>, by_voxels: Weights },
    /// A case is drawn first, and indexed if it has not been. Those without the class are marked.
    OnDemand { lacks_class: Arc<[AtomicBool]> },
}

impl ClassShare {
    pub fn new(class: Class, share: f64, cases: &[Case]) -> Result<Self> {
        let source = if cases.iter().any(|case| case.index().is_some()) {
            let (mut cells, mut by_voxels) = (Vec::new(), Weights::default());
            for (number, case) in cases.iter().enumerate() {
                let Some((index, labels)) = case.index() else { continue };
                let voxel_volume = labels.alignment.step.iter().product::<f64>().abs().recip();
                let region = Region::new(case, labels);
                for cell in index.cells(class)?.iter().filter(|it| region.part_of(it).is_some()) {
                    cells.push((number, *cell));
                    by_voxels.push(cell.voxels * voxel_volume);
                }
            }
            ensure(!cells.is_empty(), || format!("no indexed case has a voxel of {class}"))?;
            CellSource::Indices { cells, by_voxels }
        } else {
            let labels = || cases.iter().filter_map(Case::labels);
            ensure(labels().next().is_some(), || {
                format!("no case has labels in which to find {class}")
            })?;
            labels().try_for_each(|labels| check_labels(labels.volume))?;
            let lacks_class = cases.iter().map(|case| case.labels().is_none().into()).collect();
            CellSource::OnDemand { lacks_class }
        };
        Ok(Self { class, share, source })
    }

    /// A case's number, and a voxel of the class in its region.
    pub async fn draw(
        &self,
        (cases, weights): (&[Case], &Weights),
        rng: &mut SampleRng,
        context: &Context,
    ) -> Result<(usize, [i64; 3])> {
        // A cell on a region's edge may have all its voxels of the class outside, and a coarse
        // grid may skip them.
        for _ in 0..MAX_CELLS_TRIED {
            let (number, cell) = match &self.source {
                CellSource::Indices { cells, by_voxels } => cells[by_voxels.draw(rng)],
                CellSource::OnDemand { lacks_class } => {
                    self.draw_cell((cases, weights), lacks_class, rng, context).await?
                }
            };
            let case = &cases[number];
            let labels = case.index().map(|it| it.1).or(case.labels()).expect("it has cells");
            let region = Region::new(case, labels);
            let part = region.part_of(&cell).expect("other cells were left out");
            let voxel = cell.draw((labels.volume, self.class), part, rng.random(), context).await?;
            let Some((stored, mut voxel)) = voxel.map(|it| (it, region.on_grid(it))) else {
                continue;
            };
            let other = case.shown_voxel(labels, voxel).filter(|&shown| shown != stored);
            if region.has(&voxel) && self.is_at(other, labels, context).await? {
                if labels.volume.info().axes.spatial_rank() < case.rank() {
                    voxel[0] = case.origin[0] + rng.random_range(0..case.shape[0] as i64);
                }
                return Ok((number, voxel));
            }
        }
        Err(Error::Invalid(format!(
            "the cases' regions hold next to no voxel of {} that their grids show",
            self.class
        )))
    }

    /// Whether the class is also at `voxel` of the labels, if there is one to look at.
    async fn is_at(
        &self,
        voxel: Option<[i64; 3]>,
        labels: Labels<'_>,
        context: &Context,
    ) -> Result<bool> {
        let Some([z, y, x]) = voxel else { return Ok(true) };
        let crop = Crop::of_block(labels.volume, Block::new([0, z, y, x], [1; 4]));
        Ok(self.class.has(context.probe_labels(crop).await?[0], labels.volume))
    }

    /// Draws a case that has the class, and then one of its cells by their voxels of it.
    async fn draw_cell(
        &self,
        (cases, weights): (&[Case], &Weights),
        lacks_class: &[AtomicBool],
        rng: &mut SampleRng,
        context: &Context,
    ) -> Result<(usize, Cell)> {
        let draws = DRAWS_PER_CASE * cases.len();
        // The last tries go through all cases, so that an error is never bad luck.
        for attempt in 0..draws + cases.len() {
            let number = attempt.checked_sub(draws).unwrap_or_else(|| weights.draw(rng));
            if lacks_class[number].load(Relaxed) || weights.is_zero(number) {
                continue;
            }
            let cells = self.cells_in(&cases[number], context).await?;
            let Some(&(total, _)) = cells.last() else {
                lacks_class[number].store(true, Relaxed);
                continue;
            };
            let point = rng.random::<f64>() * total;
            let drawn = cells.partition_point(|&(sum, _)| sum <= point && sum < total);
            return Ok((number, cells[drawn].1));
        }
        Err(Error::Invalid(format!("no case has a voxel of {}", self.class)))
    }

    /// The cells of the class in a case's region, each with the running total of their voxels.
    async fn cells_in(&self, case: &Case, context: &Context) -> Result<Arc<Vec<(f64, Cell)>>> {
        let labels = case.labels().expect("cases without labels are marked");
        let (class, volume, region) =
            (self.class, labels.volume.clone(), Region::new(case, labels));
        let what = format!("cells of {class} in {region:?}");
        let derived = context.derived(labels.volume, what, move |derivation| {
            let mut cells = cells_of(&volume, class, derivation)?;
            cells.retain(|cell| region.part_of(cell).is_some());
            let totals = Weights::from_iter(cells.iter().map(|cell| cell.voxels));
            Ok(totals.running_totals().zip(cells).collect())
        });
        derived.await
    }

    pub fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        let id = if let Class::Id(id) = self.class { format!("{id}") } else { String::new() };
        let voxels = match &self.source {
            CellSource::Indices { by_voxels, .. } => by_voxels.total(),
            CellSource::OnDemand { .. } => 0.0,
        };
        fingerprint.bytes(id).floats([self.share, voxels]);
    }
}

/// A case's region, as its labels see it.
#[derive(Debug)]
struct Region {
    /// 2D labels have one slice for all.
    voxels: [Range<i64>; 3],
    /// Where the grid's voxels lie among the labels'.
    alignment: Placement,
}

impl Region {
    fn new(case: &Case, Labels { volume, alignment }: Labels<'_>) -> Self {
        let mut voxels =
            from_fn(|axis| case.origin[axis]..case.origin[axis] + case.shape[axis] as i64);
        if volume.info().axes.spatial_rank() == 2 {
            voxels[0] = 0..1;
        }
        Self { voxels, alignment }
    }

    fn on_grid(&self, voxel: [i64; 3]) -> [i64; 3] {
        self.alignment.index_of(voxel.map(|at| at as f64)).map(|at| at.round() as i64)
    }

    fn has(&self, voxel: &[i64; 3]) -> bool {
        self.voxels.iter().zip(voxel).all(|(range, at)| range.contains(at))
    }

    /// The voxels of `cell` that lie in the region. Of a turned cell, that is all or nothing.
    fn part_of(&self, cell: &Cell) -> Option<Block> {
        if !self.alignment.is_upright() {
            let from = |origin: [i64; 3]| Placement::upright([1.0; 3], origin.map(|at| at as f64));
            let in_region = from(cell.origin)
                .relative_to(self.alignment)
                .relative_to(from(self.voxels.clone().map(|it| it.start)));
            let lengths = self.voxels.clone().map(|it| (it.end - it.start) as f64);
            return overlap(in_region, cell.shape.map(f64::from), lengths).then(|| cell.block());
        }
        let mut part = Block::new([0; 4], [1; 4]);
        for axis in 0..3 {
            let is_inside = |&at: &i64| self.voxels[axis].contains(&self.on_grid([at; 3])[axis]);
            let along = cell.origin[axis]..cell.origin[axis] + i64::from(cell.shape[axis]);
            let (first, last) = (along.clone().find(is_inside)?, along.rev().find(is_inside)?);
            (part.origin[1 + axis], part.shape[1 + axis]) = (first, (last - first + 1) as usize);
        }
        Some(part)
    }
}
