//! What kernels share that resample each axis on its own, by a table with an entry for each index.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Result,
    memory::table::Records,
    walk::{Access, Rows, WalkPlan},
};

/// Each sample's record, and the ZYX lengths that it maps between.
#[derive(CubeType, CubeLaunch)]
pub(super) struct AxisTables {
    pub words: Box<[u32]>,
    pub records: u32,
    pub rows: Rows,
    pub input: Sequence<u32>,
    pub output: Sequence<u32>,
}

#[cube]
impl AxisTables {
    /// The number of the entry for an `index` of the output. Those of z come first, then y and x.
    pub fn entry_number(&self, #[comptime] axis: usize, index: u32) -> usize {
        let mut before = index;
        #[unroll]
        for earlier in 0..axis {
            before += self.output[earlier];
        }
        before as usize
    }

    /// Where a row of the input starts. The channel is counted through the batch.
    pub fn line(&self, channel: u32, z: u32, y: u32) -> u32 {
        ((channel * self.input[0usize] + z) * self.input[1usize] + y) * self.input[2usize]
    }
}

/// The output, and what a launch needs unless the output is empty.
pub(super) type Prepared = (DeviceArray, Option<(AxisTablesLaunch, WalkPlan)>);

/// Checks that `input` has the lengths `from`, and makes an output of the lengths `to`. Errors name
/// the work as `doing` or by its `verb`.
pub(super) fn prepare(
    [verb, doing]: [&'static str; 2],
    input: &DeviceArray,
    records: &Records,
    [from, to]: [[usize; 3]; 2],
    access: Access,
) -> Result<Prepared> {
    let (client, [samples, channels, ..]) = (input.client(), input.shape());
    let shape = |[depth, height, width]: [usize; 3]| [samples, channels, depth, height, width];
    input.expect_shape(doing, shape(from))?;
    let words = records.arg(client, samples)?;
    let output = DeviceArray::empty(client, input.element(), shape(to))?;
    if output.is_empty() {
        return Ok((output, None));
    }
    if input.is_empty() {
        return Err(Error::Mismatch(format!("cannot {verb} {input:?} to {to:?}")));
    }
    let lengths = |it: [usize; 3]| it.into_iter().map(|length| length as u32).collect();
    let rows = Rows::arg(output.shape());
    let tables = AxisTablesLaunch::new(words, records.start, rows, lengths(from), lengths(to));
    let walk = WalkPlan::new(client, access, output.len() / to[2], to[2]);
    Ok((output, Some((tables, walk))))
}
