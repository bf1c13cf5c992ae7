//! How steps keep ids exact, and keep clear of the id that stands for "no label".

use voxfeed_io::DataType;
use voxfeed_kernels::{
    combine::Formula,
    labels::{ExactArithmetic, ExactOp, Renumber, exceed_bits, ids_touch},
};

use super::{Recorder, Scope};
use crate::{
    Error, Result, Role,
    image::SampleMetadata,
    pipeline::graph::{NamedArray, Node, Reach},
};

impl Recorder<'_> {
    fn labels(&self, x: Node) -> Option<&NamedArray> {
        self.current.iter().chain(&self.graph.named).find(|it| it.node == x && it.role.holds_ids())
    }

    /// Whether `x` is a label or a mask.
    pub(in crate::pipeline) fn holds_ids(&self, x: Node) -> bool {
        self.labels(x).is_some()
    }

    /// Whether the array that [`each`](Self::each) is at is a label, whose ids are separate
    /// objects.
    pub(in crate::pipeline) fn is_at_label(&self) -> bool {
        self.current
            .as_ref()
            .is_some_and(|it| it.role == Role::Label && !self.spec(it.node).data_type.is_float())
    }

    /// Whether the array is taken for ids only because it is of integers.
    pub(in crate::pipeline) fn guesses_roles(&self) -> bool {
        self.scope == Scope::Guessed
    }

    /// What `pick` makes of `x` by choosing among its values, as a dilation does. It is given `f32`
    /// where that is exact, and else the ids as they are. Ids come back in their own type.
    pub(in crate::pipeline) fn picking(
        &mut self,
        x: Node,
        pick: impl FnOnce(&mut Self, Node) -> Result<Node>,
    ) -> Result<Node> {
        let data_type = self.spec(x).data_type;
        let is_meant = !self.guesses_roles() || data_type.is_wider_than_f32();
        if !self.holds_ids(x) || data_type.is_float() || !is_meant {
            let values = self.floats(x)?;
            return pick(self, values);
        }
        // The difference of two short signed ids may not fit their type, and must then wrap around.
        let stays = self.has_wide_ids(x) || matches!(data_type, DataType::I8 | DataType::I16);
        self.sparing_ignored(x, |step, ids| {
            if stays {
                return pick(step, ids);
            }
            let picked = step.floats(ids).and_then(|values| pick(step, values))?;
            step.combine(Formula::Stack, &[picked]).of_type(data_type)
        })
    }

    /// Whether `x` holds ids that `f32` might round. Labels from a narrow type cannot, though they
    /// come as `i32`.
    pub(in crate::pipeline) fn has_wide_ids(&self, x: Node) -> bool {
        let may_be_wide = |stored: Option<DataType>, fill: i64| {
            stored.is_none_or(DataType::is_wider_than_f32)
                || fill.unsigned_abs() > 1 << f32::MANTISSA_DIGITS
        };
        let wide = |it: &NamedArray| {
            it.metadata.each(self.graph.samples, |it| may_be_wide(it.stored, it.fill_id))
        };
        self.spec(x).data_type.is_wider_than_f32()
            && self.labels(x).is_some_and(|it| wide(it).contains(&true))
    }

    /// Passes `x` on after a check that `f32` rounds none of its ids.
    pub(super) fn unless_rounded(&mut self, x: Node) -> Result<Node> {
        if self.guesses_roles() || !self.has_wide_ids(x) {
            return Ok(x);
        }
        let name = self.graph.current_name(x);
        let reason =
            format!("it works in float32, which would round the ids of `{name}` above 2^24");
        let ids = self.without_ignored(x)?;
        self.reaching(Reach::VOXEL).refusing([x, ids], Error::OverLimit(reason), |ids| {
            exceed_bits(ids, f32::MANTISSA_DIGITS)
        })
    }

    /// Passes `x` on after a check that its objects lie apart, as those of a mask do.
    pub(super) fn unless_touching(&mut self, x: Node) -> Result<Node> {
        let reason = format!(
            "it takes a mask, and would merge the ids of `{}` that touch; split them with `one_hot` \
             or `regions`, or merge them with `threshold`",
            self.graph.current_name(x)
        );
        self.refusing([x; 2], Error::Invalid(reason), ids_touch)
    }

    /// Passes the first of `inputs` on, or fails with `error` if `holds` is true of the second.
    fn refusing(
        &mut self,
        inputs: [Node; 2],
        error: Error,
        holds: fn(&voxfeed_kernels::DeviceArray) -> voxfeed_kernels::Result<bool>,
    ) -> Result<Node> {
        let [checked] = self.launch("check", &inputs, [self.spec(inputs[0])], move |_, x| {
            if holds(&x[1])? { Err(error.clone()) } else { Ok([x[0].clone()]) }
        })?;
        Ok(checked)
    }

    /// Records `op` of two arrays of one type, with each sample's two ids.
    pub(in crate::pipeline) fn exact(
        &mut self,
        op: ExactOp,
        inputs: [Node; 2],
        ids: &[Option<[i64; 2]>],
    ) -> Result<Node> {
        let (exact, spec) = (ExactArithmetic::new(self.table(), op, ids), self.spec(inputs[0]));
        let spec = if op == ExactOp::Above { spec.with_data_type(DataType::U8) } else { spec };
        self.minding_missing(|step| {
            step.reaching(Reach::VOXEL)
                .kernel("exact", &inputs, spec, move |it| exact.launch(&it[0], &it[1]))
        })
    }

    /// Each sample's id for "no label" in `x`. A fill id of 0 is the background, unless it was set.
    pub(in crate::pipeline) fn unlabelled_ids(&self, x: Node) -> Vec<Option<i64>> {
        let (data_type, samples) = (self.spec(x).data_type, self.graph.samples);
        let id = |it: &SampleMetadata| {
            Some(it.fill_id).filter(|&id| (it.ignores_fill || id != 0) && data_type.holds_id(id))
        };
        self.labels(x).map_or_else(|| vec![None; samples], |it| it.metadata.each(samples, id))
    }

    /// Each sample's ignored id, if any has one.
    fn ignored_ids(&self, x: Node) -> Option<Vec<Option<i64>>> {
        let metadata =
            &self.labels(x).filter(|it| it.metadata.any(|it| it.ignored_id().is_some()))?.metadata;
        Some(metadata.each(self.graph.samples, |it| it.ignored_id()))
    }

    /// For each sample that has an ignored id: the id, and what `replacement` makes of it.
    fn ignored(&self, x: Node, replacement: fn(i64) -> i64) -> Option<Vec<Option<[i64; 2]>>> {
        let pair = |id: Option<i64>| id.map(|id| [id, replacement(id)]);
        Some(self.ignored_ids(x)?.into_iter().map(pair).collect())
    }

    /// `voxels`, which are those of `x`, as `f32` with NaN for its ignored id. `None` if it has no
    /// such id.
    pub(super) fn with_ignored_missing(&mut self, x: Node, voxels: Node) -> Result<Option<Node>> {
        let Some(ids) = self.ignored_ids(x) else { return Ok(None) };
        let is_unsigned = self.spec(x).data_type == DataType::U64;
        let value = |id: i64| if is_unsigned { id.cast_unsigned() as f64 } else { id as f64 };
        let floats = self
            .combine(Formula::Except, &[voxels])
            .numbers(&ids, |&id| [value(id), 1.0])
            .floats()?;
        self.graph.nodes[floats.0].has_missing = true;
        Ok(Some(floats))
    }

    /// An `f32` array that is missing where `x` is missing or ignored, if `x` can be either.
    pub(super) fn missing_or_ignored(&mut self, x: Node) -> Result<Option<Node>> {
        if self.has_missing(x) { self.floats(x).map(Some) } else { self.with_ignored_missing(x, x) }
    }

    /// The `numbers` of objects that were found in `x`, with its ignored id in the same places.
    pub(super) fn keeping_ignored(&mut self, numbers: Node, x: Node) -> Result<Node> {
        let Some(ids) = self.ignored_ids(x) else { return Ok(numbers) };
        let renumber = Renumber::new(self.table(), &ids);
        if let Some(array) = &mut self.current {
            array.metadata =
                array.metadata.changed(ids.len(), |_, sample| sample.stored = Some(DataType::I64));
        }
        let spec = self.spec(numbers).with_data_type(DataType::I64);
        self.kernel("renumber", &[numbers, x], spec, move |it| renumber.launch(&it[0], &it[1]))
    }

    /// `x` with 0 in place of missing voxels and its ignored id, which are no objects.
    pub(in crate::pipeline) fn objects(&mut self, x: Node) -> Result<Node> {
        self.without_ignored(x).and_then(|ids| self.zero_missing(ids))
    }

    pub(in crate::pipeline) fn without_ignored(&mut self, x: Node) -> Result<Node> {
        self.ignored(x, |_| 0).map_or(Ok(x), |ids| self.exact(ExactOp::Substitute, [x; 2], &ids))
    }

    /// What `make` gives for `x` with 0 in place of its ignored id, with that id back in its
    /// places.
    pub(in crate::pipeline) fn sparing_ignored(
        &mut self,
        x: Node,
        make: impl FnOnce(&mut Self, Node) -> Result<Node>,
    ) -> Result<Node> {
        let objects = self.without_ignored(x)?;
        let made = make(self, objects)?;
        self.ignored(x, |id| id)
            .map_or(Ok(made), |ids| self.exact(ExactOp::Substitute, [made, x], &ids))
    }

    /// Says that the samples that fire have had their ids replaced, the ignored one among them.
    pub(in crate::pipeline) fn replace_ids(&mut self, pairs: &[[i64; 2]]) {
        let Some(array) = &mut self.current else { return };
        let has_wide_ids =
            pairs.iter().any(|[_, to]| to.unsigned_abs() > 1 << f32::MANTISSA_DIGITS);
        array.metadata = array.metadata.changed(self.graph.samples, |number, sample| {
            let pair = pairs.iter().find(|[from, _]| *from == sample.fill_id);
            if let Some([_, to]) = pair.filter(|_| sample.ignores_fill && self.fires[number]) {
                sample.fill_id = *to;
            }
            sample.stored = sample.stored.filter(|_| !has_wide_ids);
        });
    }
}
