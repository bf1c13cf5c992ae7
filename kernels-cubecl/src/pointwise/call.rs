use std::{
    any::{TypeId, type_name},
    fmt,
    hash::{Hash, Hasher},
};

use cubecl::prelude::*;

use super::{Pointwise, SiteExpand, Voxels};
use crate::{
    Table,
    memory::table::{Records, along_axes, word},
};

/// A [`Pointwise`] function, with what it needs to know of each sample.
#[derive(Clone, Debug)]
#[must_use]
pub struct Call {
    pub(super) function: Function,
    pub(super) count: usize,
    pub(super) numbers: Records,
    pub(super) keys: Records,
    /// The profiles, with the ZYX lengths that they were made for.
    pub(super) profiles: Option<(Records, [usize; 3])>,
    pub(super) keeps_missing: bool,
    pub(super) is_per_channel: bool,
}

impl Call {
    /// Calls `F` on each sample that has a draw, with the `numbers` that follow from it. Each
    /// sample's key fixes its noise.
    pub fn new<F: Pointwise, D: PartialEq, const COUNT: usize>(
        table: &Table,
        keys: &[u64],
        draws: &[Option<D>],
        numbers: impl Fn(&D) -> [f64; COUNT],
    ) -> Self {
        let function =
            Function { name: type_name::<F>(), id: TypeId::of::<F>(), expand: F::__expand_apply };
        let numbers = table.records(draws, |draw| numbers(draw).map(word));
        let keys = table.keys(keys);
        let (profiles, keeps_missing, is_per_channel) = Default::default();
        Self { function, count: COUNT, numbers, keys, profiles, keeps_missing, is_per_channel }
    }

    /// Sets whether the call sees an `[N, C, ..]` input as `[N·C, 1, ..]`. It then needs a draw and
    /// a key for each channel, and statistics and fields of that shape.
    pub fn per_channel(self, is_per_channel: bool) -> Self {
        Self { is_per_channel, ..self }
    }

    /// Sets whether a NaN or an infinity stays as it is, whatever the function makes of it.
    pub fn keep_missing(self, keeps_missing: bool) -> Self {
        Self { keeps_missing, ..self }
    }

    /// Adds a value for each index along each axis of `shape`: `value(draw, axis, index)`.
    pub fn profiles<D: PartialEq>(
        mut self,
        shape: [usize; 3],
        draws: &[Option<D>],
        value: impl Fn(&D, usize, usize) -> f64,
    ) -> Self {
        // A sample without a draw gets zeros, so that a kernel always finds a record.
        let draws: Vec<_> = draws.iter().map(Some).collect();
        let profiles = self.numbers.table().records(&draws, |draw| {
            let at = |axis, index| draw.as_ref().map_or(0, |draw| word(value(draw, axis, index)));
            along_axes(shape, at)
        });
        self.profiles = Some((profiles, shape));
        self
    }
}

/// A [`Pointwise`] type as a value, so that a list of them can specialise one kernel.
#[derive(Clone, Copy)]
pub(super) struct Function {
    name: &'static str,
    id: TypeId,
    pub expand: fn(&Scope, NativeExpand<Voxels>, &SiteExpand) -> NativeExpand<Voxels>,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
