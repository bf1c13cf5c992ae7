//! The crops that a case gives, and where its volumes lie on its grid.

use std::array::from_fn;

use itertools::Itertools;
use voxfeed_io::{ArrayInfo, Block, Placement, Volume};
use voxfeed_ops::{
    Crop, Role,
    loading::{Band, SharedGrid},
};

use super::{Case, Member, Place};
use crate::{Context, Error, Result, Sample, datasets::ClassIndex};

/// A case's labels, and where the voxels of its grid lie among theirs.
#[derive(Clone, Copy)]
pub(in crate::datasets) struct Labels<'a> {
    pub volume: &'a Volume,
    pub alignment: Placement,
}

/// How chunks lie along one axis of a case's grid.
#[derive(Clone, Copy)]
pub(in crate::datasets) struct ChunkAxis {
    /// A coordinate of the grid at which two chunks meet.
    pub face: f64,
    /// A chunk's length in voxels of the grid.
    pub side: f64,
    /// The stored voxels in one of the grid.
    pub step: f64,
}

impl Case {
    pub(crate) async fn sample(
        &self,
        place: Place,
        shape: [usize; 3],
        context: &Context,
    ) -> Result<Sample<Place>> {
        // The first image comes first, and so takes them all.
        let mut rescalings = self.rescalings(context).await?.into_iter();
        let grid = self.shared_grid();
        Ok(self.arrays().fold(Sample::new(place), |sample, members| {
            let band = |member| Band { rescalings: rescalings.next(), ..self.band(member) };
            let crop = grid.crop(members.iter().map(band), place.origin, shape);
            sample.array(members[0].name.clone(), members[0].role, crop)
        }))
    }

    /// A crop of the first image, if any of its voxels can be missing.
    pub(in crate::datasets) fn crop_with_gaps(
        &self,
        origin: [i64; 3],
        shape: [usize; 3],
    ) -> Option<Crop> {
        let may_miss = |info: &ArrayInfo| info.marks_missing() || info.data_type.is_float();
        let members = self.first_image();
        members
            .iter()
            .any(|member| may_miss(member.volume.info()))
            .then(|| self.shared_grid().crop(members.iter().map(|it| self.band(it)), origin, shape))
    }

    /// The voxel of `labels` that a crop shows at the grid's voxel `index`, if the case has a grid of
    /// its own. Such a grid may skip voxels.
    pub(in crate::datasets) fn shown_voxel(
        &self,
        labels: Labels<'_>,
        index: [i64; 3],
    ) -> Option<[i64; 3]> {
        let band = Band { breaks_ties_on_grid: true, ..Band::new(labels.volume, labels.alignment) };
        self.regrid.is_some().then(|| band.position_of(index).map(|at| (at + 0.5).floor() as i64))
    }

    /// Makes an image count as of a wide type in all `cases` if it has one in any. A batch is read
    /// in one precision, which must not depend on which cases it happens to have.
    pub(super) fn agree_on_precision(cases: &mut [Self]) {
        let members = cases.iter().flat_map(|case| &case.members);
        let wide = members.filter(|it| it.volume.info().data_type.is_wider_than_f32());
        let names = wide.map(|it| &it.name).unique().cloned().collect_vec();
        for member in cases.iter_mut().flat_map(|case| &mut case.members) {
            member.counts_as_wide = names.contains(&member.name);
        }
    }

    /// The chunks of the first volume, or of its level that crops are read from.
    pub(in crate::datasets) fn chunk_axes(&self) -> [ChunkAxis; 3] {
        let Band { volume, alignment, .. } = self.band(&self.members[0]);
        let ([_, chunk @ ..], start) = (volume.info().chunk_shape, alignment.position_of([0.0; 3]));
        from_fn(|axis| {
            let way = alignment.axes()[axis];
            match way.iter().position(|&step| step != 0.0) {
                Some(along) => ChunkAxis {
                    face: (-0.5 - start[along]) / way[along],
                    side: chunk[along] as f64 / way[along].abs(),
                    step: way[along].abs(),
                },
                None => ChunkAxis { face: -0.5, side: 1.0, step: 1.0 },
            }
        })
    }

    /// The stored bytes of one voxel in all volumes and channels.
    pub(in crate::datasets) fn voxel_bytes(&self) -> usize {
        self.members.iter().map(|it| it.channel_count() * it.volume.info().data_type.size()).sum()
    }

    pub(super) fn shared_grid(&self) -> SharedGrid {
        SharedGrid { voxel_sides: self.voxel_sides(), region: (self.origin, self.shape) }
    }

    pub(super) fn band<'a>(&self, member: &'a Member) -> Band<'a> {
        let (volume, alignment) = match &member.level {
            Some(level) => (&level.volume, level.alignment),
            None => (&member.volume, member.alignment().placement),
        };
        let is_filtered = self.regrid.is_some() || member.name == self.members[0].name;
        Band {
            is_filtered,
            breaks_ties_on_grid: self.regrid.is_some() && member.role.holds_ids(),
            is_wide: member.counts_as_wide,
            ..Band::new(volume, self.via_grid(volume, alignment))
        }
    }

    /// Where the grid's voxels lie in `volume`, given the `alignment` of the first volume's.
    fn via_grid(&self, volume: &Volume, alignment: Placement) -> Placement {
        let Some(regrid) = &self.regrid else { return alignment };
        let placement = alignment.of_frame(regrid.frame());
        if volume.info().axes.spatial_rank() == 2 { placement.flattened() } else { placement }
    }

    /// Where the voxels of the region lie among the stored ones of the first volume.
    pub(crate) fn frame(&self) -> Placement {
        let region = Placement::upright([1.0; 3], self.origin.map(|at| at as f64));
        self.regrid().frame().of_frame(region)
    }

    /// The class index, with its labels.
    pub(in crate::datasets) fn index(&self) -> Option<(&ClassIndex, Labels<'_>)> {
        let (index, alignment) = self.index.as_deref()?;
        Some((
            index,
            Labels { volume: index.labels(), alignment: self.via_grid(index.labels(), *alignment) },
        ))
    }

    /// The first label, or else the first mask.
    pub(in crate::datasets) fn labels(&self) -> Option<Labels<'_>> {
        let first = |role| self.members.iter().find(|member| member.role == role);
        let Band { volume, alignment, .. } = self.band(first(Role::Label).or(first(Role::Mask))?);
        Some(Labels { volume, alignment })
    }

    /// The bands of the first image. Each comes with where the first volume's stored voxels lie in
    /// it, and with its box of the region.
    pub(in crate::datasets) fn stored_bands(
        &self,
    ) -> impl Iterator<Item = (&Volume, Placement, Block)> {
        self.first_image()
            .iter()
            .map(|it| (&it.volume, it.alignment().placement, self.region_in(it)))
    }

    /// The array called `name`, with where the first volume's stored voxels lie in it.
    pub(in crate::datasets) fn stored_mask(&self, name: &str) -> Result<(&Volume, Placement)> {
        let location = &self.grid().location;
        match self.arrays().find(|members| members[0].name == name) {
            Some([mask]) if mask.channel_count() == 1 => {
                Ok((&mask.volume, mask.alignment().placement))
            }
            Some(members) => Err(Error::Invalid(format!(
                "{}: a mask must have one channel",
                members[0].volume.info().location
            ))),
            None => {
                Err(Error::Invalid(format!("{location}: its case has no array called `{name}`")))
            }
        }
    }

    /// The sides of the grid's voxels in the world.
    pub(super) fn voxel_sides(&self) -> [[f64; 3]; 3] {
        let (sides, _) = self.stored_sides();
        self.regrid().axes.map(|axis| sides[axis.along].map(|part| part * axis.step))
    }

    /// The sides of the first volume's voxels in the world, according to the first volume that knows
    /// its own, and that volume's description.
    pub(super) fn stored_sides(&self) -> ([[f64; 3]; 3], &ArrayInfo) {
        let known = self.members.iter().find_map(|member| {
            let info = member.volume.info();
            let place = info.in_space.filter(|_| info.axes.spatial_rank() == self.rank())?;
            let to_world = Placement::new(place.axes(), [0.0; 3]);
            Some((member.alignment().placement.axes().map(|way| to_world.position_of(way)), info))
        });
        let (mut sides, info) = known.unwrap_or((self.grid().in_level_0.axes(), self.grid()));
        if self.rank() == 2 {
            sides[0] = [0.0; 3];
        }
        (sides, info)
    }
}
