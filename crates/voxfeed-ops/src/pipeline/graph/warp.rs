//! Geometry that is still to be applied, and what it means for each role.

use itertools::{Itertools, chain};
use voxfeed_kernels::warp::{Direction, Resampling, Route, Stage};

use super::{Graph, Labels, MAX_FUSED_STEPS, Motion, Named, Node, State, program::Task};
use crate::{Error, Image, Result, Role};

#[derive(Clone)]
pub(super) struct Warp {
    pub input: Node,
    pub stages: Vec<Stage>,
    pub has_coverage: bool,
    role: Role,
    steps: Vec<&'static str>,
    fields: Vec<Node>,
    is_leading: bool,
}

impl Graph {
    /// `motion` has a grid of `rank` axes.
    pub(super) fn warp(
        &mut self,
        step: &'static str,
        &Named { role, node, .. }: &Named,
        motion: &Motion,
        rank: usize,
    ) -> Result<Node> {
        self.check_role(node, role, rank)?;
        let mut warp = self.unfinished_warp(node, role, &motion.stage)?;
        let mut form = self.form(node);
        if role == Role::Points {
            warp.stages.push(motion.stage.clone());
        } else {
            let stages = motion.stages(form.lengths(), self.samples).into_iter();
            warp.stages.extend(
                stages.map(|it| if role == Role::Image { it } else { it.fills(Vec::new()) }),
            );
            let moved = form.with_lengths(warp.stages[warp.stages.len() - 1].output());
            if moved.rank > form.rank {
                let name = self.origin(node);
                return Err(Error::Invalid(format!("`{name}` is 2D, and cannot leave its plane")));
            }
            form = moved;
        }
        warp.steps.push(step);
        warp.fields.extend(&motion.fields);
        warp.has_coverage |= role.holds_ids() && motion.labels == Labels::Coverage;
        Ok(self.derive(node, form, State::Warped(warp)))
    }

    fn check_role(&self, node: Node, role: Role, rank: usize) -> Result<()> {
        let form = self.form(node);
        let (components, what) = match role {
            Role::VectorField | Role::NormalField => (form.channels(), "channels"),
            Role::Points => (form.lengths()[2], "coordinates for each point"),
            _ => return Ok(()),
        };
        if components != rank {
            let name = self.origin(node);
            return Err(Error::Invalid(format!("`{name}` needs {rank} {what}, not {components}")));
        }
        self.expect_floats(node)
    }

    /// `node` as a warp that has room for the `next` stage.
    fn unfinished_warp(&mut self, input: Node, role: Role, next: &Stage) -> Result<Warp> {
        let entry = &self.nodes[input.0];
        if let State::Warped(warp) = &entry.state
            && warp.role == role
            && warp.steps.len() < MAX_FUSED_STEPS
            && if warp.is_leading { self.is_leading } else { !next.wraps() }
        {
            return Ok(warp.clone());
        }
        let is_leading = self.is_leading && entry.read.is_some() && role != Role::Points;
        if !is_leading {
            self.store(input)?;
        }
        let (stages, steps, fields) = Default::default();
        Ok(Warp { input, stages, has_coverage: false, role, steps, fields, is_leading })
    }

    pub(super) fn store_warp(&mut self, mut warp: Warp, output: Node) -> Result<()> {
        warp.fields.iter().try_for_each(|&field| self.store(field))?;
        let direction = match warp.role {
            Role::Points => return self.store_points(warp, output),
            Role::VectorField => Some(Direction::Tangent),
            Role::NormalField => Some(Direction::Normal),
            _ => None,
        };
        let unturned =
            direction.map_or(output, |_| self.derive(output, self.form(output), State::Stored));
        let is_read_whole = warp.is_leading && self.fold(&mut warp, unturned)?;

        let Warp { input, stages, has_coverage, role, steps, fields, .. } = warp;
        let route = Route::new(&self.table, stages)?;
        let inputs = |first| chain([first], fields.iter().copied()).collect_vec();
        if !is_read_whole {
            let resampling = match (has_coverage, role.holds_ids()) {
                (true, _) => Resampling::Coverage,
                (false, true) => Resampling::Nearest,
                (false, false) => Resampling::Linear,
            };
            let route = route.clone();
            self.tasks.push(Task::new(
                "resample",
                steps.clone(),
                inputs(input),
                vec![unturned],
                move |_, arrays| Ok(vec![route.resample(&arrays[0], &arrays[1..], resampling)?]),
            ));
        }
        if let Some(direction) = direction {
            self.tasks.push(Task::new(
                "turn vectors",
                steps,
                inputs(unturned),
                vec![output],
                move |_, arrays| Ok(vec![route.orient(&arrays[0], &arrays[1..], direction)?]),
            ));
        }
        Ok(())
    }

    /// A stage says where each voxel comes from, so a point takes the way back.
    fn store_points(&mut self, warp: Warp, output: Node) -> Result<()> {
        let route = Route::new(&self.table, warp.stages.iter().rev().map(Stage::inverse))?;
        let inputs = chain([warp.input], warp.fields.rchunks(2).flatten().copied()).collect();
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
    pub fn undo<'a>(
        &mut self,
        arrays: impl IntoIterator<Item = (&'a str, Role, &'a Image)>,
        stores_each: bool,
    ) -> Result<()> {
        let grid = self.form(self.named[0].node);
        self.named.clear();
        self.add_images(arrays)?;
        let moved =
            self.named.iter().positions(|named| named.role.follows_geometry()).collect_vec();
        for Named { name, role, node, .. } in moved.iter().map(|&at| &self.named[at]) {
            let (shape, expected) = (self.form(*node).shape(), grid.shape());
            if *role != Role::Points && shape[2..] != expected[2..] {
                let (own, expected) = (&shape[2..], &expected[2..]);
                return Err(Error::Invalid(format!(
                    "`{name}` is {own:?}, but the plan gives {expected:?}"
                )));
            }
        }
        while let Some((step, motion)) = self.motions.pop() {
            for &at in &moved {
                let named = self.named[at].clone();
                self.named[at].node = self.warp(step, &named, &motion.inverse(), grid.rank)?;
            }
            if stores_each {
                self.store_named()?;
            }
        }
        Ok(())
    }
}
