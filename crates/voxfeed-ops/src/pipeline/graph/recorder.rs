use std::mem;

use itertools::Itertools;
use voxfeed_kernels::{
    DeviceArray, Table,
    pointwise::{Call, Pointwise},
    statistics::Summary,
    warp::Stage,
};
use xxhash_rust::xxh3::xxh3_64;

use super::{Form, Graph, Mapping, Motion, Named, Node, State, program::Task};
use crate::{Error, Result, Role, SampleRng, Seed, pipeline::step::Leaf};

/// Which arrays steps act on.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::pipeline) enum Scope {
    /// Those that a step names, or else those whose role suits it.
    Named,
    /// All, whatever the step says.
    Everything,
    /// None: only geometry is recorded, to be undone.
    Geometry,
}

/// A step's view of the batch. It names arrays, and records the launches that make new ones.
pub struct Recorder<'a> {
    pub(super) graph: &'a mut Graph,
    pub(super) leaf: &'a Leaf<'a>,
    seeds: Vec<Seed>,
    scope: Scope,
    /// The name of the array that [`each`](Self::each) is at, as a number.
    salt: Option<u64>,
    /// Further results for the array that is being made. Each is named after it, a dot and a suffix.
    pub(in crate::pipeline) companions: Vec<(String, Role, Node)>,
}

impl<'a> Recorder<'a> {
    pub(in crate::pipeline) fn new(
        graph: &'a mut Graph,
        leaf: &'a Leaf,
        seeds: Vec<Seed>,
        scope: Scope,
    ) -> Self {
        Self { graph, leaf, seeds, scope, salt: None, companions: Vec::new() }
    }

    /// Where launchers write their parameters. It is uploaded once for the whole pipeline.
    pub fn table(&self) -> &Table {
        &self.graph.table
    }

    /// A random key for each sample. Within [`each`](Self::each), each array has its own.
    pub fn keys(&self) -> Vec<u64> {
        let key = |seed: &Seed| self.salt.map_or(*seed, |salt| seed.child(salt)).bits();
        self.seeds.iter().map(key).collect()
    }

    /// From now on, the array that [`each`](Self::each) is at has other keys.
    pub(in crate::pipeline) fn renew_keys(&mut self) {
        self.salt = self.salt.map(|salt| salt.wrapping_add(1));
    }

    /// What `make` draws for each sample that fires, where a step needs more numbers than its
    /// settings have. All arrays share it, and a plan's seeds fix it.
    pub fn draw_more<D, T>(
        &self,
        draws: &[Option<D>],
        make: impl Fn(&D, &mut SampleRng) -> T,
    ) -> Vec<Option<T>> {
        let seeds = draws.iter().zip(&self.seeds);
        seeds.map(|(draw, seed)| draw.as_ref().map(|draw| make(draw, &mut seed.rng()))).collect()
    }

    /// The shape and type of `x`.
    pub fn form(&self, x: Node) -> Form {
        self.graph.form(x)
    }

    /// The array called `name`.
    pub fn get(&mut self, name: &str) -> Result<Node> {
        self.forbid_undoing(&format!("it depends on `{name}`"))?;
        self.graph.is_leading = false;
        Ok(self.find(name)?.node)
    }

    /// The array called `name`, or if that is empty the first that has one of the `roles`.
    pub(in crate::pipeline) fn guide(&mut self, name: &str, roles: &[Role]) -> Result<Node> {
        if !name.is_empty() {
            return self.get(name);
        }
        self.forbid_undoing("it depends on the voxels")?;
        let suits = |it: &&Named| self.scope == Scope::Everything || roles.contains(&it.role);
        let first = self.graph.named.iter().find(suits).map(|named| named.name.clone());
        let roles = roles.iter().map(|role| format!("{role:?}")).join(" or ");
        self.get(&first.ok_or_else(|| Error::Invalid(format!("no array is a {roles}")))?)
    }

    pub(in crate::pipeline) fn forbid_undoing(&self, reason: &str) -> Result<()> {
        if self.scope == Scope::Geometry {
            return Err(Error::Invalid(format!("{reason}, so it cannot be undone")));
        }
        Ok(())
    }

    /// Refuses a step that may leave out a sample, though it `does` something that all must share.
    pub(in crate::pipeline) fn expect_always(&self, does: &str) -> Result<()> {
        if !self.leaf.always_fires {
            let reason = format!("it {does}, so it must fire for every sample of a batch");
            return Err(Error::Invalid(reason));
        }
        Ok(())
    }

    /// Notes the form of `x`, for the arrays that will stem from it.
    pub(in crate::pipeline) fn remember_form(&mut self, x: Node) {
        self.graph.volumes.push((self.graph.current_name(x), self.form(x)));
    }

    /// The latest such note for `x`, or else for the array that it stems from.
    pub(in crate::pipeline) fn remembered_form(&self, x: Node) -> Option<Form> {
        let note = |wanted| self.graph.volumes.iter().rfind(|(name, _)| *name == wanted);
        note(self.graph.current_name(x)).or(note(self.graph.origin(x))).map(|&(_, form)| form)
    }

    /// Gives `x` a name and a role, in place of any array that has that name.
    pub fn set(&mut self, name: &str, role: Role, x: Node) {
        self.graph.name(name, role, x);
    }

    /// Replaces each image, or each array that the user has named, with what `make` returns.
    pub fn each_image(
        &mut self,
        mut make: impl FnMut(&mut Self, Node) -> Result<Node>,
    ) -> Result<()> {
        self.each(&[Role::Image], |step, x, role| {
            step.graph.expect_floats(x)?;
            Ok((make(step, x)?, role))
        })
    }

    /// The same for the arrays of any `roles`. The result may have any form, and another role.
    pub fn each(
        &mut self,
        roles: &[Role],
        mut make: impl FnMut(&mut Self, Node, Role) -> Result<(Node, Role)>,
    ) -> Result<()> {
        if self.scope == Scope::Geometry {
            return Ok(());
        }
        self.graph.is_leading = false;
        let targets = self.targets(|role| roles.contains(&role))?;
        self.replace(&targets, |step, named| {
            step.leaf.operation.check_rank(step.form(named.node).rank)?;
            step.salt = Some(xxh3_64(named.name.as_bytes()));
            let made = make(step, named.node, named.role);
            step.salt = None;
            made
        })
    }

    /// Starts a call of `function`, whose site has the `numbers` of each sample that has a draw.
    pub fn pointwise<F: Pointwise, D: PartialEq, const COUNT: usize>(
        &mut self,
        _function: &F,
        draws: &[Option<D>],
        numbers: impl Fn(&D) -> [f64; COUNT],
    ) -> Mapping<'_> {
        let call = Call::new::<F, D, COUNT>(self.table(), &self.keys(), draws, numbers);
        Mapping::new(self.graph, self.leaf.operation.name, call)
    }

    /// The mean and extremes of each channel of `x`, as statistics for a pointwise call.
    pub fn summary(&mut self, x: Node, wanted: Summary) -> Result<Node> {
        self.graph.summary(self.leaf.operation.name, x, wanted)
    }

    /// A summary of which only the extremes count. It may need no pass over the voxels.
    pub fn extremes(&mut self, x: Node) -> Result<Node> {
        self.graph.nodes[x.0].extremes.map_or_else(|| self.summary(x, Summary::default()), Ok)
    }

    /// Records a launch that makes an array of the form of `x` out of it. `what` is for people.
    pub fn filter(
        &mut self,
        what: &'static str,
        x: Node,
        launch: impl Fn(&DeviceArray) -> voxfeed_kernels::Result<DeviceArray> + Send + Sync + 'static,
    ) -> Result<Node> {
        let [output] = self.launch(what, &[x], [self.form(x)], move |_, x| Ok([launch(&x[0])?]))?;
        Ok(output)
    }

    /// Records any launch. It is given the voxels of `inputs`, which it must not change, and
    /// returns new arrays of the `forms`. It must not wait for the device.
    pub fn launch<const OUTPUTS: usize>(
        &mut self,
        what: &'static str,
        inputs: &[Node],
        forms: [Form; OUTPUTS],
        launch: impl Fn(&cubecl::prelude::Client, &[DeviceArray]) -> Result<[DeviceArray; OUTPUTS]>
        + Send
        + Sync
        + 'static,
    ) -> Result<[Node; OUTPUTS]> {
        inputs.iter().try_for_each(|&input| self.graph.store(input))?;
        let origin = inputs.first().map_or_else(|| "".into(), |&input| self.graph.origin(input));
        let outputs = forms.map(|form| self.graph.add(form, State::Stored, origin.clone()));
        let steps = vec![self.leaf.operation.name];
        self.graph.tasks.push(Task::new(
            what,
            steps,
            inputs.into(),
            outputs.into(),
            move |client, arrays| launch(client, arrays).map(Vec::from),
        ));
        Ok(outputs)
    }

    /// The form whose voxels geometry is measured in: that of the largest array that the step moves.
    pub fn grid(&self) -> Result<Form> {
        let largest = |arrays: &[Named]| {
            let grids =
                arrays.iter().filter(|it| it.role.follows_geometry() && it.role != Role::Points);
            let size = |form: &Form| (form.rank, form.lengths().iter().product::<usize>());
            grids.map(|named| self.form(named.node)).max_by_key(size)
        };
        let grid = largest(&self.moved()?).or_else(|| largest(&self.graph.named));
        let grid =
            grid.ok_or_else(|| Error::Invalid("there is no image or label to move".into()))?;
        self.leaf.operation.check_rank(grid.rank)?;
        Ok(grid)
    }

    /// Moves every array as its role demands. `motion` starts from the [`grid`](Self::grid), and
    /// an array of another shape is taken to cover the same space.
    pub fn warp(&mut self, motion: Motion) -> Result<()> {
        self.warp_in_turn(&[motion])
    }

    /// The same for several motions, of which there is at least one.
    pub(in crate::pipeline) fn warp_in_turn(&mut self, motions: &[Motion]) -> Result<()> {
        self.graph.is_leading &= !motions.iter().any(|motion| motion.keeps_border);
        self.move_each(|_| Ok(motions.into()))
    }

    /// The same for an exact stage that can be made for an array of any ZYX lengths, such as a flip.
    pub fn rearrange(&mut self, stage: impl Fn([usize; 3]) -> Result<Stage>) -> Result<()> {
        self.move_each(|lengths| Ok(vec![Motion::new(stage(lengths)?)]))
    }

    fn move_each(&mut self, motions: impl Fn([usize; 3]) -> Result<Vec<Motion>>) -> Result<()> {
        let (grid, step) = (self.grid()?, self.leaf.operation.name);
        if self.leaf.inputs.len() + self.leaf.outputs.len() > 0 {
            self.forbid_undoing("it moves only some arrays")?;
        }
        if self.scope == Scope::Geometry {
            self.graph.motions.extend(motions(grid.lengths())?.into_iter().map(|it| (step, it)));
        }
        self.replace(&self.moved()?, |recorder, named| {
            let form = if named.role == Role::Points { grid } else { recorder.form(named.node) };
            let mut moved = named.clone();
            for motion in motions(form.lengths())? {
                let (input, output) = (motion.stage.input(), motion.stage.output());
                if input != output {
                    recorder.expect_always(&format!("turns {input:?} into {output:?}"))?;
                }
                moved.node = recorder.graph.warp(step, &moved, &motion, grid.rank)?;
            }
            Ok((moved.node, named.role))
        })
    }

    fn moved(&self) -> Result<Vec<Named>> {
        self.targets(Role::follows_geometry)
    }

    fn find(&self, name: &str) -> Result<Named> {
        let named = &self.graph.named;
        named.iter().find(|named| *named.name == *name).cloned().ok_or_else(|| {
            let names = named.iter().map(|named| &named.name).collect_vec();
            Error::Invalid(format!("there is no array `{name}`, only {names:?}"))
        })
    }

    fn targets(&self, suits: impl Fn(Role) -> bool) -> Result<Vec<Named>> {
        if self.scope == Scope::Named && !self.leaf.inputs.is_empty() {
            return self.leaf.inputs.iter().map(|name| self.find(name)).collect();
        }
        let is_taken = |named: &&Named| self.scope == Scope::Everything || suits(named.role);
        Ok(self.graph.named.iter().filter(is_taken).cloned().collect())
    }

    fn replace(
        &mut self,
        targets: &[Named],
        mut make: impl FnMut(&mut Self, &Named) -> Result<(Node, Role)>,
    ) -> Result<()> {
        let outputs = if self.scope == Scope::Named { self.leaf.outputs } else { &[] };
        if !outputs.is_empty() && outputs.len() != targets.len() {
            let names = targets.iter().map(|named| &named.name).collect_vec();
            return Err(Error::Invalid(format!("it acts on {names:?}, but `into` is {outputs:?}")));
        }
        for (number, named) in targets.iter().enumerate() {
            if named.role == Role::List {
                return Err(Error::Invalid(format!("`{}` is a list, not an image", named.name)));
            }
            let (node, role) = make(self, named)?;
            let name = outputs.get(number).map_or(&*named.name, String::as_str);
            self.graph.name(name, role, node);
            for (suffix, role, node) in mem::take(&mut self.companions) {
                self.graph.name(&format!("{name}.{suffix}"), role, node);
            }
        }
        Ok(())
    }
}
