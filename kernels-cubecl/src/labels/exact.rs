use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Result, Table,
    memory::{
        U8,
        table::{Records, id_at, id_words, record_of},
    },
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// What [`ExactArithmetic`] computes from the voxels `a` and `b` of two arrays, and their sample's
/// ids `m` and `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExactOp {
    /// The voxel `b`.
    Second,
    /// The difference `a − b`, which wraps around.
    Difference,
    /// The id `n` where `b` is `m`, and else `a`.
    Substitute,
    /// Whether `a > m` or `n` is not 0, as `u8`.
    Above,
}

/// Arithmetic on two arrays in their own type, for ids that `f32` would round.
#[derive(Clone, Debug)]
pub struct ExactArithmetic {
    op: ExactOp,
    ids: Records,
}

impl ExactArithmetic {
    /// `ids` has each sample's `m` and `n`, as [`ExactOp`] uses them. A sample without any gets
    /// `a`.
    pub fn new(table: &Table, op: ExactOp, ids: &[Option<[i64; 2]>]) -> Self {
        Self { op, ids: table.records(ids, |ids| ids.map(id_words).into_iter().flatten()) }
    }

    /// Applies the operation to each pair of voxels.
    ///
    /// # Errors
    ///
    /// If the arrays differ in shape or type, or the ids are for another number of samples.
    pub fn launch(&self, a: &DeviceArray, b: &DeviceArray) -> Result<DeviceArray> {
        if (a.shape(), a.element()) != (b.shape(), b.element()) {
            return Err(Error::Mismatch(format!("the inputs differ: {a:?} and {b:?}")));
        }
        let (client, samples) = (a.client(), a.shape()[0]);
        b.expect_on("arithmetic", client)?;
        let output = a.empty_of(if self.op == ExactOp::Above { U8 } else { a.element() })?;
        let words = self.ids.arg(client, samples)?;
        if a.is_empty() {
            return Ok(output);
        }
        let lanes = vector_size(client, a.len() / samples);
        let walk = WalkPlan::new(client, Access::Stream, samples, a.len() / samples / lanes);
        // SAFETY: the walk covers the three arrays, and has a row for each sample.
        unsafe {
            combine::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                lanes,
                a.arg(),
                b.arg(),
                output.arg(),
                words,
                self.ids.start,
                walk.arg(),
                self.op,
                [a.element(), output.element()],
            );
        }
        Ok(output)
    }
}

#[cube(launch_unchecked)]
fn combine<I: Numeric, O: Numeric, N: Size>(
    first: &[Vector<I, N>],
    second: &[Vector<I, N>],
    output: &mut [Vector<O, N>],
    words: &[u32],
    records: u32,
    walk: Walk,
    #[comptime] op: ExactOp,
    #[define(I, O)] _elements: [ElemType; 2],
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let record = record_of(words, records, run.row);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let at = (run.offset + column) as usize;
            let mut result = first[at];
            if record != 0 {
                let m = Vector::<I, N>::new(I::cast_from(id_at(words, record)));
                let n = Vector::<I, N>::new(I::cast_from(id_at(words, record + 2)));
                result = match op {
                    ExactOp::Second => second[at],
                    ExactOp::Difference => result - second[at],
                    ExactOp::Substitute => select_many(second[at].equal(&m), n, result),
                    ExactOp::Above => {
                        select_many(result.greater_than(&m), Vector::new(I::from_int(1)), n)
                    }
                };
            }
            output[at] = Vector::cast_from(result);
        }
    }
}
