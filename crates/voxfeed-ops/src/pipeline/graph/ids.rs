//! How steps keep ids exact, and keep clear of the id that stands for "no label".

use voxfeed_kernels::{
    labels::{Exact, ExactOp, have_contacts, pass_limit},
    mix::Formula,
};

use super::{Named, Node, Recorder, Scope};
use crate::{DataType, Error, Result, Role};

impl Recorder<'_> {
    fn labels(&self, x: Node) -> Option<&Named> {
        self.current.iter().chain(&self.graph.named).find(|it| it.node == x && it.role.holds_ids())
    }

    /// Whether `x` is a label or a mask.
    pub(in crate::pipeline) fn holds_ids(&self, x: Node) -> bool {
        self.labels(x).is_some()
    }

    /// Whether the array that [`each`](Self::each) is at is a label, whose ids are separate objects.
    pub(in crate::pipeline) fn is_at_label(&self) -> bool {
        self.current
            .as_ref()
            .is_some_and(|it| it.role == Role::Label && !self.form(it.node).data_type.is_float())
    }

    /// Whether no one has said that the array holds ids, though it is of integers.
    pub(in crate::pipeline) fn guesses_roles(&self) -> bool {
        self.scope == Scope::Guessed
    }

    /// What `pick` makes of `x` by choosing among its values, as a dilation does. It is given `f32` where
    /// that is exact, and else the ids as they are. Ids come back in their own type.
    pub(in crate::pipeline) fn picking(
        &mut self,
        x: Node,
        pick: impl FnOnce(&mut Self, Node) -> Result<Node>,
    ) -> Result<Node> {
        let data_type = self.form(x).data_type;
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
            step.mix(Formula::Stack, &[picked]).of_type(data_type)
        })
    }

    /// Whether `x` holds ids that `f32` might round. Labels from a narrow type cannot, though they come as `i32`.
    pub(in crate::pipeline) fn has_wide_ids(&self, x: Node) -> bool {
        let may_be_wide = |stored: Option<DataType>, fill: i64| {
            stored.is_none_or(DataType::is_wider_than_f32)
                || fill.unsigned_abs() > 1 << f32::MANTISSA_DIGITS
        };
        let wide = |it: &Named| {
            it.meaning.each(self.graph.samples, |it| may_be_wide(it.stored, it.fill_id))
        };
        self.form(x).data_type.is_wider_than_f32()
            && self.labels(x).is_some_and(|it| wide(it).contains(&true))
    }

    /// `x`, once it is known that `f32` rounds none of its ids.
    pub(super) fn unless_rounded(&mut self, x: Node) -> Result<Node> {
        if self.guesses_roles() || !self.has_wide_ids(x) {
            return Ok(x);
        }
        let name = self.graph.current_name(x);
        let reason =
            format!("it works in float32, which would round the ids of `{name}` above 2^24");
        self.refusing(x, reason, |ids| pass_limit(ids, f32::MANTISSA_DIGITS))
    }

    /// `x`, once it is known that its objects lie apart, as those of a mask do.
    pub(super) fn unless_touching(&mut self, x: Node) -> Result<Node> {
        let reason = format!(
            "it takes a mask, and would merge the ids of `{}` that touch; split them with `one_hot` \
             or `regions`, or merge them with `threshold`",
            self.graph.current_name(x)
        );
        self.refusing(x, reason, have_contacts)
    }

    fn refusing(
        &mut self,
        x: Node,
        reason: String,
        holds: fn(&voxfeed_kernels::DeviceArray) -> voxfeed_kernels::Result<bool>,
    ) -> Result<Node> {
        let [checked] = self.launch("check", &[x], [self.form(x)], move |_, x| {
            if holds(&x[0])? { Err(Error::Invalid(reason.clone())) } else { Ok([x[0].clone()]) }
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
        let (exact, form) = (Exact::new(self.table(), op, ids), self.form(inputs[0]));
        let form = if op == ExactOp::Above { form.with_data_type(DataType::U8) } else { form };
        self.minding_missing(|step| {
            step.kernel("exact", &inputs, form, move |it| exact.launch(&it[0], &it[1]))
        })
    }

    /// For each sample that has an ignored id: that, and what `replacement` makes of it.
    fn ignored(&self, x: Node, replacement: fn(i64) -> i64) -> Option<Vec<Option<[i64; 2]>>> {
        let meaning =
            &self.labels(x).filter(|it| it.meaning.any(|it| it.ignored_id().is_some()))?.meaning;
        Some(meaning.each(self.graph.samples, |it| it.ignored_id().map(|id| [id, replacement(id)])))
    }

    /// `x` with 0 in place of missing voxels and its ignored id, which are no objects.
    pub(in crate::pipeline) fn objects(&mut self, x: Node) -> Result<Node> {
        self.without_ignored(x).and_then(|ids| self.zero_missing(ids))
    }

    pub(in crate::pipeline) fn without_ignored(&mut self, x: Node) -> Result<Node> {
        self.ignored(x, |_| 0).map_or(Ok(x), |ids| self.exact(ExactOp::Substitute, [x; 2], &ids))
    }

    /// What `make` gives for `x` with 0 in place of its ignored id, with that id back in its places.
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
        array.meaning = array.meaning.changed(self.graph.samples, |number, sample| {
            let pair = pairs.iter().find(|[from, _]| *from == sample.fill_id);
            if let Some([_, to]) = pair.filter(|_| sample.ignores_fill && self.fires[number]) {
                sample.fill_id = *to;
            }
            sample.stored = sample.stored.filter(|_| !has_wide_ids);
        });
    }
}
