//! Geometry that is still to be applied, and what it means for each role.

use itertools::{Itertools, chain};
use voxfeed_kernels::{
    Rank,
    warp::{AffineMap, Direction, Margins, Resampling, Route, Stage, Window},
};

use super::{
    Graph, Input, Labels, MAX_FUSED_STEPS, Motion, NamedArray, Node, NodeState,
    fold::margins_after, launches::Task,
};
use crate::{Crop, Error, Result, Role, image::VoxelShape, sampler::Fold};

#[derive(Clone)]
pub(super) struct Warp {
    /// The array as it was before the first stage.
    array: NamedArray,
    stages: Vec<Stage>,
    has_coverage: bool,
    steps: Vec<&'static str>,
    fields: Vec<Node>,
    /// Each sample's margins around the output, if the warp is part of a read.
    margins: Option<Vec<Margins>>,
    /// The stage from a crop to the voxels that its vectors are measured in, if those are not its
    /// own.
    frame: Option<Stage>,
    /// Each sample's window, if the warp is a resize. No other step can then join it.
    windows: Option<Vec<Window>>,
}

impl Warp {
    fn new(array: NamedArray, margins: Option<Vec<Margins>>) -> Self {
        let (stages, steps, fields) = Default::default();
        Self {
            array,
            stages,
            has_coverage: false,
            steps,
            fields,
            margins,
            frame: None,
            windows: None,
        }
    }

    fn direction(&self) -> Option<Direction> {
        match self.array.role {
            Role::VectorField => Some(Direction::Tangent),
            Role::NormalField => Some(Direction::Normal),
            _ => self.array.metadata.direction,
        }
    }
}

impl Graph {
    /// What `motion`, which has a grid of `rank` axes, makes of `array`.
    pub(super) fn warp(
        &mut self,
        step: &'static str,
        array: NamedArray,
        motion: &Motion,
        rank: usize,
    ) -> Result<NamedArray> {
        self.check_role(array.node, array.role, rank)?;
        let windows = motion.windows.as_ref().filter(|_| array.role != Role::Points);
        let (mut warp, mut array) = match windows {
            Some(windows) => self.warp_for_resize(array, windows, motion.stage.output())?,
            None => self.unfinished_warp(array, &motion.stage)?,
        };
        let (node, role, mut spec) = (array.node, array.role, self.spec(array.node));
        if role == Role::Points {
            warp.stages.push(motion.stage.clone());
        } else {
            let mut stages = motion.stages(spec, rank);
            if let Some(margins) = &mut warp.margins {
                stages[0] = stages[0].clone().margins(margins.clone());
                *margins = margins_after(&motion.stage, margins);
            }
            let (first, stages) = (warp.stages.len(), stages.into_iter());
            warp.stages.extend(
                stages.map(|it| if role == Role::Image { it } else { it.fills(Vec::new()) }),
            );
            if let Some(&(frame, lengths)) = array.metadata.frame.as_deref() {
                let frame = warp.stages[first..]
                    .iter()
                    .fold(frame, |frame, stage| frame * stage.bound(0).0);
                let output = warp.stages[warp.stages.len() - 1].output();
                array.metadata.frame = (lengths == spec.lengths()).then(|| (frame, output).into());
            }
            let moved = spec.with_lengths(warp.stages[warp.stages.len() - 1].output());
            let swaps_z = |sample| motion.stage.bound(sample).0.columns()[0][0] == 0.0;
            let is_stood_up =
                spec.rank < rank && motion.stage.is_exact() && (0..self.samples).any(swaps_z);
            if moved.rank > spec.rank || is_stood_up {
                let name = self.origin(node);
                return Err(Error::Invalid(format!("`{name}` is 2D, and cannot leave its plane")));
            }
            if let Some(windows) = windows {
                let grids = [motion.stage.input(), motion.stage.output()];
                let own = [spec.lengths(), moved.lengths()];
                let windows = windows.iter().map(|it| it.regridded(grids, own)).collect_vec();
                array.metadata = array.metadata.changed(self.samples, |number, sample| {
                    sample.voxel = sample.voxel.through(windows[number].source());
                });
                warp.windows = Some(windows);
            }
            spec = moved;
        }
        if motion.stage.is_exact() && array.metadata.any(|it| it.voxel != VoxelShape::CUBE) {
            array.metadata = array.metadata.changed(self.samples, |number, sample| {
                sample.voxel = sample.voxel.through(motion.stage.bound(number).0);
            });
        }
        warp.steps.push(step);
        warp.fields.extend(&motion.fields);
        warp.has_coverage |= role.holds_ids() && motion.labels == Labels::Coverage;
        Ok(NamedArray { node: self.derive(node, spec, NodeState::Warped(warp.into())), ..array })
    }

    /// The unread `array`, with its vectors turned onto the grid that its crops were lined up with.
    pub(super) fn with_vectors_lined_up(&mut self, array: &NamedArray) -> Node {
        let (mut warp, spec) = (Warp::new(array.clone(), Some(Vec::new())), self.spec(array.node));
        let crops = self.nodes[array.node.0].read.iter().flat_map(|(_, read)| read.crops.iter());
        let frames =
            crops.filter(|_| warp.direction().is_some()).map(Crop::frame_of_vectors).collect_vec();
        if frames.iter().all(Option::is_none) {
            return array.node;
        }
        let frames = frames.into_iter().map(|frame| frame.unwrap_or(AffineMap::IDENTITY)).collect();
        warp.frame = Some(Stage::affine(frames, spec.lengths(), spec.lengths()));
        self.derive(array.node, spec, NodeState::Warped(warp.into()))
    }

    fn check_role(&self, node: Node, role: Role, rank: usize) -> Result<()> {
        let spec = self.spec(node);
        let (components, what) = match role {
            Role::VectorField | Role::NormalField => (spec.channels(), "channels"),
            Role::Points => (spec.lengths()[2], "coordinates for each point"),
            _ => return Ok(()),
        };
        if components != rank {
            let name = self.origin(node);
            return Err(Error::Invalid(format!("`{name}` needs {rank} {what}, not {components}")));
        }
        self.expect_floats(node)
    }

    /// `array` as a warp that has room for the `next` stage, and `array` as that warp takes it.
    fn unfinished_warp(&mut self, array: NamedArray, next: &Stage) -> Result<(Warp, NamedArray)> {
        let entry = &self.nodes[array.node.0];
        if let NodeState::Warped(warp) = &entry.state
            && (warp.array.role, warp.array.precision) == (array.role, array.precision)
            && warp.windows.is_none()
            && warp.steps.len() < MAX_FUSED_STEPS
            && if warp.margins.is_some() { self.is_leading } else { !next.wraps() }
        {
            let mut warp = Warp::clone(warp);
            if warp.stages.is_empty() {
                warp.margins = Some(self.margins(warp.array.node)?);
            }
            return Ok((warp, array));
        }
        if self.is_leading && entry.read.is_some() && array.role != Role::Points {
            return Ok((Warp::new(array.clone(), Some(self.margins(array.node)?)), array));
        }
        let array = self.narrowed(array)?;
        self.store(array.node)?;
        Ok((Warp::new(array.clone(), None), array))
    }

    /// A new warp of `array` for these `windows`, and `array` as that warp takes it.
    fn warp_for_resize(
        &mut self,
        array: NamedArray,
        windows: &[Window],
        output: [usize; 3],
    ) -> Result<(Warp, NamedArray)> {
        self.is_leading = false;
        // The 0 outside a window is a true value.
        let array = match windows.iter().all(|window| window.covers(output)) {
            true => self.narrowed(array)?,
            false => self.with_true_values(array)?,
        };
        self.store(array.node)?;
        Ok((Warp::new(array.clone(), None), array))
    }

    pub(super) fn store_warp(&mut self, warp: Warp, output: Node) -> Result<()> {
        warp.fields.iter().try_for_each(|&field| self.store(field))?;
        if warp.array.role == Role::Points {
            return self.store_points(warp, output);
        }
        let (direction, spec) = (warp.direction(), self.spec(output));
        let unturned = direction.map_or(output, |_| self.derive(output, spec, NodeState::Stored));
        let resampling = match (warp.has_coverage, warp.array.role.holds_ids()) {
            (true, _) => Resampling::Coverage,
            (false, true) => Resampling::Nearest,
            (false, false) => Resampling::Linear,
        };
        if warp.margins.is_some() {
            let fields = self.fields_for_reads(&warp.fields);
            let fold = Fold { stages: warp.stages.clone(), resampling, fields };
            self.read(
                warp.array.node,
                Some(fold).filter(|it| !it.stages.is_empty()),
                [unturned, output],
            );
        } else if let Some(windows) = &warp.windows {
            self.store_resized(&warp.steps, &warp.array, windows, unturned)?;
        } else {
            self.resample(&warp, resampling, unturned)?;
        }
        if let Some(direction) = direction {
            let route = Route::new(&self.table, chain(warp.frame, warp.stages))?;
            let rank =
                if warp.array.role == Role::ScalarField { spec.rank } else { spec.channels() };
            let inputs = chain([unturned], warp.fields).collect();
            self.tasks.push(Task::new(
                "turn vectors",
                warp.steps,
                inputs,
                vec![output],
                move |_, arrays| {
                    Ok(vec![route.orient(&arrays[0], &arrays[1..], direction, Rank::new(rank)?)?])
                },
            ));
        }
        Ok(())
    }

    /// Each sample's fill id in `array`, if it holds ids and any of those is not 0.
    pub(super) fn fill_ids(&self, array: &NamedArray) -> Result<Option<Vec<i64>>> {
        let NamedArray { name, role, node, metadata, .. } = array;
        if !role.holds_ids() || !metadata.any(|sample| sample.fill_id != 0) {
            return Ok(None);
        }
        let (ids, data_type) =
            (metadata.each(self.samples, |it| it.fill_id), self.spec(*node).data_type);
        match ids.iter().find(|&&id| !data_type.holds_id(id)) {
            Some(id) => Err(Error::Invalid(format!(
                "`{name}` is {data_type}, and cannot have the fill id {id}"
            ))),
            None => Ok(Some(ids)),
        }
    }

    fn resample(&mut self, warp: &Warp, resampling: Resampling, output: Node) -> Result<()> {
        let NamedArray { node, precision, .. } = warp.array;
        let mut route =
            Route::new(&self.table, warp.stages.clone())?.minds_missing(self.has_missing(node));
        if let Some(ids) = self.fill_ids(&warp.array)? {
            route = route.fill_ids(&ids);
        }
        let (offsets, fields) = (precision.offsets(), warp.fields.len());
        offsets.iter().try_for_each(|&offsets| self.store(offsets))?;
        let inputs = chain!([node], warp.fields.iter().copied(), offsets).collect();
        self.tasks.push(Task::new(
            "resample",
            warp.steps.clone(),
            inputs,
            vec![output],
            move |_, arrays| {
                Ok(vec![route.resample_centred(
                    &arrays[0],
                    &arrays[1..=fields],
                    arrays.get(1 + fields),
                    resampling,
                )?])
            },
        ));
        Ok(())
    }

    /// Records the moving of points. A stage says where each voxel comes from, so a point takes the
    /// way back.
    fn store_points(&mut self, warp: Warp, output: Node) -> Result<()> {
        let route = Route::new(&self.table, warp.stages.iter().rev().map(Stage::inverse))?;
        let inputs = chain([warp.array.node], warp.fields.rchunks(2).flatten().copied()).collect();
        self.tasks.push(Task::new(
            "move points",
            warp.steps,
            inputs,
            vec![output],
            move |_, arrays| Ok(vec![route.follow(&arrays[0], &arrays[1..])?]),
        ));
        Ok(())
    }

    /// Takes `arrays` back through the motions that the grid has been through.
    pub fn undo(&mut self, arrays: &[Input], stores_each: bool) -> Result<()> {
        let (grid, known) = (self.spec(self.named[0].node), self.named[0].metadata.clone());
        self.named.clear();
        self.given.clear();
        self.add_inputs(arrays)?;
        let moved =
            self.named.iter().positions(|named| named.role.follows_geometry()).collect_vec();
        for NamedArray { name, role, node, .. } in moved.iter().map(|&at| &self.named[at]) {
            let (shape, expected) = (self.spec(*node).shape(), grid.shape());
            if *role != Role::Points && shape[2..] != expected[2..] {
                let (own, expected) = (&shape[2..], &expected[2..]);
                return Err(Error::Invalid(format!(
                    "`{name}` is {own:?}, but the plan gives {expected:?}"
                )));
            }
        }
        // A prediction does not know its voxels, and undoing a resize must give it the input's.
        if self.motions.iter().any(|(_, motion)| motion.windows.is_some()) {
            for named in self.named.iter_mut().filter(|named| named.role.is_grid()) {
                named.metadata = named.metadata.changed(self.samples, |number, sample| {
                    if sample.voxel == VoxelShape::CUBE {
                        sample.voxel = known.sample(number).voxel;
                    }
                });
            }
        }
        while let Some((step, motion)) = self.motions.pop() {
            for &at in &moved {
                let named = self.named[at].clone();
                self.named[at] = self.warp(step, named, &motion.inverse(), grid.rank)?;
            }
            if stores_each {
                self.store_named()?;
            }
        }
        Ok(())
    }
}
