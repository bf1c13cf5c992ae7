use std::mem;

use itertools::Itertools;
use voxfeed_kernels::{
    DeviceArray, Rank, Table,
    pointwise::{Call, Pointwise},
    statistics::Summary,
    warp::Direction,
};
use xxhash_rust::xxh3::xxh3_64;

use super::{Form, Graph, Mapping, Named, Node, Offset, Precision, Scope};
use crate::{
    DataType, Error, Result, Role, SampleRng, Seed,
    meaning::{Meaning, SampleMeaning},
    pipeline::step::Leaf,
};

/// A step's view of the batch. It names arrays, and records the launches that make new ones.
pub struct Recorder<'a> {
    pub(super) graph: &'a mut Graph,
    pub(super) leaf: &'a Leaf<'a>,
    /// The step's place in the pipeline.
    number: usize,
    seeds: Vec<Seed>,
    /// For each sample, whether the step fires.
    pub(super) fires: Vec<bool>,
    pub(super) scope: Scope,
    /// The array that [`each`](Self::each) is at, and its name as a number.
    pub(super) current: Option<Named>,
    salt: Option<u64>,
    pub(super) minds_missing: bool,
    /// Further results for the array that is being made. Each is named after it, a dot and a suffix.
    pub(in crate::pipeline) companions: Vec<(String, Role, Node)>,
}

impl<'a> Recorder<'a> {
    /// `samples` has each one's seed, and whether the step fires for it.
    pub(in crate::pipeline) fn new(
        graph: &'a mut Graph,
        (number, leaf): (usize, &'a Leaf),
        samples: impl Iterator<Item = (Seed, bool)>,
        scope: Scope,
    ) -> Self {
        let ((seeds, fires), (current, salt, minds_missing, companions)) =
            (samples.unzip(), Default::default());
        Self { graph, leaf, number, seeds, fires, scope, current, salt, minds_missing, companions }
    }

    pub(super) fn name(&self) -> &'static str {
        self.leaf.operation.name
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
        let array = self.look_at(name)?;
        Ok(self.graph.with_true_values(array)?.node)
    }

    fn look_at(&mut self, name: &str) -> Result<Named> {
        self.forbid_undoing(&format!("it depends on `{name}`"))?;
        self.graph.is_leading = false;
        self.graph.narrowed(self.find(name)?)
    }

    /// The array called `name`, or if that is empty the first that has one of the `roles`.
    pub(in crate::pipeline) fn guide(&mut self, name: &str, roles: &[Role]) -> Result<Node> {
        let name = match name {
            "" => {
                self.forbid_undoing("it depends on the voxels")?;
                let suits = |it: &&Named| self.takes_everything() || roles.contains(&it.role);
                let first = self.graph.named.iter().find(suits).map(|named| named.name.clone());
                let roles = roles.iter().map(|role| format!("{role:?}")).join(" or ");
                first.ok_or_else(|| Error::Invalid(format!("no array is a {roles}")))?
            }
            name => name.into(),
        };
        let array = self.look_at(&name)?;
        self.voxels_of(&array)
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
        let meaning = self
            .current
            .as_ref()
            .map(|array| self.meaning_after(array, x, role))
            .unwrap_or_default();
        let (precision, converted_by) = (Precision::Plain, Some(self.number));
        self.graph.name(
            name,
            Named {
                name: name.into(),
                role,
                node: x,
                meaning,
                precision,
                converted_by,
                is_delivered: true,
            },
        );
    }

    /// Replaces each image, or each array that the user has named, with what `make` returns.
    /// If there is no such array, the pipeline is refused.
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
        make: impl FnMut(&mut Self, Node, Role) -> Result<(Node, Role)>,
    ) -> Result<()> {
        self.each_of(roles, false, make)
    }

    /// As [`each`](Self::each). A step that `is_analysis` takes arrays of any type.
    pub(super) fn each_of(
        &mut self,
        roles: &[Role],
        is_analysis: bool,
        mut make: impl FnMut(&mut Self, Node, Role) -> Result<(Node, Role)>,
    ) -> Result<()> {
        if self.scope == Scope::Geometry {
            return Ok(());
        }
        self.graph.is_leading = false;
        self.replace(&self.targets(roles, is_analysis)?, |step, named| {
            let (mut array, form) = (named.clone(), step.form(named.node));
            step.leaf.operation.check_rank(form.rank)?;
            let keeps_detail = is_analysis
                && step.graph.wants_detail
                && step.leaf.operation.offset != Offset::Counts;
            if keeps_detail && array.role == Role::Image && form.data_type.is_wider_than_f32() {
                array.precision = Precision::Wide;
            }
            let array = step.graph.narrowed(array)?;
            let (x, role) = (step.voxels_of(&array)?, array.role);
            (step.salt, step.current) = (Some(xxh3_64(array.name.as_bytes())), Some(array));
            let made = make(step, x, role);
            step.salt = None;
            let (array, (node, new_role)) = (step.current.take().expect("it was just set"), made?);
            Ok(Named {
                node,
                role: new_role,
                meaning: step.meaning_after(&array, node, new_role),
                precision: step.precision_after(array.precision, node)?,
                converted_by: if new_role == role { array.converted_by } else { Some(step.number) },
                ..array
            })
        })
    }

    /// Says how geometry must turn the result's channels, where it is a field of tensors or of their axes.
    pub(in crate::pipeline) fn set_direction(&mut self, direction: Option<Direction>) {
        self.current.iter_mut().for_each(|array| array.meaning.direction = direction);
    }

    /// What this step's result `made`, in its `role`, means.
    fn meaning_after(&self, array: &Named, made: Node, role: Role) -> Meaning {
        let (from, to) = (self.form(array.node), self.form(made));
        let keeps_ids = role.holds_ids()
            && role == array.role
            && [from.data_type, DataType::I64].contains(&to.data_type);
        let keeps_range = keeps_ids || self.leaf.operation.offset == Offset::Carried;
        let mut meaning = array.meaning.changed(self.graph.samples, |number, sample| {
            let is_idle = !self.fires[number];
            let voxel = match from.rank == to.rank {
                true => sample.voxel.regridded(from.lengths(), to.lengths()),
                false => sample.voxel,
            };
            let stored = sample.stored.or(Some(from.data_type).filter(|it| !it.is_float()));
            let kept = if keeps_ids { *sample } else { SampleMeaning::UNKNOWN };
            *sample =
                SampleMeaning { voxel, stored: stored.filter(|_| keeps_range || is_idle), ..kept };
        });
        let fits = |it: &Direction| {
            let fits = |rank| to.channels().is_multiple_of(it.components(rank));
            role == Role::ScalarField && Rank::new(to.rank).is_ok_and(fits)
        };
        meaning.direction = meaning.direction.filter(fits);
        meaning
    }

    /// For each sample, the type that the values of the array that [`each`](Self::each) is at were
    /// stored in, if they still have its range.
    pub(in crate::pipeline) fn stored_types(&self) -> Vec<Option<DataType>> {
        let each = |array: &Named| {
            let own = Some(self.form(array.node).data_type).filter(|it| !it.is_float());
            array.meaning.each(self.graph.samples, |sample| sample.stored.or(own))
        };
        self.current.as_ref().map(each).unwrap_or_default()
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
    ///
    /// In place of a missing voxel it sees the nearest that is present, and its results of the same
    /// lengths are made missing there. [`minding_missing`](Self::minding_missing) turns that off.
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
        let names = [self.name(), what];
        let source = inputs.iter().copied().find(|&input| self.has_missing(input));
        let Some(source) = source.filter(|_| !self.minds_missing) else {
            return self.graph.launch(names, inputs, forms, launch);
        };
        let filled: Vec<_> = inputs.iter().map(|&input| self.stand_in(input)).try_collect()?;
        let mut outputs = self.graph.launch(names, &filled, forms, launch)?;
        for output in &mut outputs {
            *output = self.restore_missing(*output, source)?;
        }
        Ok(outputs)
    }

    pub(super) fn replace(
        &mut self,
        targets: &[Named],
        mut make: impl FnMut(&mut Self, &Named) -> Result<Named>,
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
            let made = make(self, named)?;
            let name = outputs.get(number).map_or(&*named.name, String::as_str);
            self.graph.name(name, made.clone());
            for (suffix, role, node) in mem::take(&mut self.companions) {
                let meaning = self.meaning_after(&made, node, role);
                self.graph.name(
                    &format!("{name}.{suffix}"),
                    Named { role, node, meaning, ..made.clone() },
                );
            }
        }
        Ok(())
    }
}
