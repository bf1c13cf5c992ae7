//! What a geometric step records.

use voxfeed_kernels::warp::{AffineMap, Stage};

use super::{Recorder, Scope};
use crate::{
    Error, Result, Role,
    image::ImageSpec,
    pipeline::graph::{Motion, NamedArray, Node},
};

impl Recorder<'_> {
    /// The spec of the array whose voxels geometry is measured in: the largest that the step moves.
    ///
    /// # Errors
    ///
    /// If there is no array to move, a named one does not exist, or a setting lists another number
    /// of axes.
    pub fn grid(&self) -> Result<ImageSpec> {
        Ok(self.spec(self.grid_array()?.node))
    }

    fn grid_array(&self) -> Result<NamedArray> {
        let largest = |arrays: &[NamedArray]| {
            let grids = arrays.iter().filter(|named| named.role.is_grid());
            grids.rev().max_by_key(|named| named.role.grid_priority(self.spec(named.node))).cloned()
        };
        let grid = largest(&self.moved()?).or_else(|| largest(&self.graph.named));
        let grid =
            grid.ok_or_else(|| Error::Invalid("there is no image or label to move".into()))?;
        self.info.check_rank(self.spec(grid.node).rank)?;
        Ok(grid)
    }

    /// Turns each sample's linear map of the world, such as a rotation, into a map of its voxel
    /// indices. The voxels are those of the array that [`each`](Self::each) is at, or else of the
    /// [`grid`](Self::grid).
    ///
    /// The world's axes are the array's, so this changes only maps of voxels that are not cubes.
    ///
    /// # Errors
    ///
    /// If it is called outside `each`, and there is no [`grid`](Self::grid).
    pub fn in_voxels(&self, maps: Vec<AffineMap>) -> Result<Vec<AffineMap>> {
        let NamedArray { metadata, node, .. } =
            self.current.clone().map_or_else(|| self.grid_array(), Ok)?;
        let rank = self.spec(node).rank;
        Ok((0..)
            .zip(maps)
            .map(|(sample, map)| metadata.sample(sample).voxel.in_voxels(map, rank))
            .collect())
    }

    /// Each sample's ZYX voxel size in the array that [`each`](Self::each) is at, in units of its
    /// shortest side.
    pub fn voxel_sizes(&self) -> Vec<[f64; 3]> {
        let sizes = |it: &NamedArray| {
            it.metadata
                .each(self.graph.samples, |sample| sample.voxel.sides(self.spec(it.node).rank))
        };
        self.current.as_ref().map_or_else(|| vec![[1.0; 3]; self.graph.samples], sizes)
    }

    /// Moves every array as its role demands. `motion` starts from the [`grid`](Self::grid), and
    /// an array of another shape is taken to cover the same space.
    ///
    /// # Errors
    ///
    /// If there is no array to move, an array cannot follow the motion, or the shape changes though
    /// the step may not fire.
    pub fn warp(&mut self, motion: Motion) -> Result<()> {
        self.warp_in_turn(&[motion])
    }

    /// Moves every array by each of `motions` in turn. There is at least one.
    pub(in crate::pipeline) fn warp_in_turn(&mut self, motions: &[Motion]) -> Result<()> {
        // A read cannot blend across the seam of a wrap, whose sides lie a whole volume apart.
        self.graph.is_leading &=
            !motions.iter().any(|motion| motion.keeps_border || motion.stage.wraps());
        self.move_each(|_| Ok(motions.into()))
    }

    /// Moves every array by an exact stage that can be made for an array of any ZYX lengths, such
    /// as a flip.
    ///
    /// # Errors
    ///
    /// If `stage` fails, an array cannot follow it, or the shape changes though the step may not
    /// fire.
    pub fn rearrange(&mut self, stage: impl Fn([usize; 3]) -> Result<Stage>) -> Result<()> {
        self.move_each(|lengths| Ok(vec![Motion::new(stage(lengths)?)]))
    }

    fn move_each(&mut self, motions: impl Fn([usize; 3]) -> Result<Vec<Motion>>) -> Result<()> {
        self.forbid_splitting("it moves voxels")?;
        let (grid, step) = (self.grid()?, self.info.name);
        if self.info.inputs.len() + self.info.outputs.len() > 0 {
            self.forbid_undoing("it moves only some arrays")?;
        }
        if self.scope == Scope::Geometry {
            self.graph.motions.extend(motions(grid.lengths())?.into_iter().map(|it| (step, it)));
        }
        self.replace(&self.moved()?, |recorder, named| {
            if let Some((_, maker)) = recorder.graph.unmovable.iter().find(|it| it.0 == named.node)
            {
                return Err(Error::Invalid(format!(
                    "`{}` would no longer fit its offsets; put `{maker}` after all geometry",
                    named.name
                )));
            }
            let spec = if named.role == Role::Points { grid } else { recorder.spec(named.node) };
            let mut moved = named.clone();
            for motion in motions(spec.lengths())? {
                let (input, output) = (motion.stage.input(), motion.stage.output());
                if input != output {
                    recorder.expect_always(&format!("turns {input:?} into {output:?}"))?;
                }
                moved = recorder.graph.warp(step, moved, &motion, grid.rank)?;
            }
            Ok(moved)
        })
    }

    /// Says that `x` relates voxels at fixed offsets, so that no later step may move it.
    pub(in crate::pipeline) fn forbid_moving(&mut self, x: Node) {
        self.graph.unmovable.push((x, self.info.name));
    }

    fn moved(&self) -> Result<Vec<NamedArray>> {
        self.suited(Role::follows_geometry)
    }
}
