use cubecl::prelude::*;

use super::{
    Window,
    axis_tables::{AxisTables, AxisTablesExpand, Prepared, prepare},
    window::Taps,
};
use crate::{
    DeviceArray, Result, Table,
    math::{missing::is_present, rounding::rounded},
    memory::table::{Records, float_at, id_at, id_words, record_of, word},
    walk::{Access, Walk},
};

// A record starts with the fill id, and the distance between taps along each axis.
const SPACINGS: usize = 2;
const HEADER_LEN: usize = 5;
// Then come the `Taps` of each index along z, y and x.
const NEAREST: usize = 0;
const FIRST: usize = 1;
const COUNT: usize = 2;
const PLACE: usize = 3;
const TAPS_LEN: usize = 4;

/// Stretches a [`Window`] of each sample in one launch, as Pillow's `resize` does.
#[derive(Clone, Debug)]
pub struct Resize {
    records: Records,
    input: [usize; 3],
    output: [usize; 3],
}

impl Resize {
    /// Resizes from the ZYX lengths `input` to `output`. Each sample has a window, and the id that
    /// [`pick`](Self::pick) gives outside that window.
    pub fn new(table: &Table, [input, output]: [[usize; 3]; 2], samples: &[(Window, i64)]) -> Self {
        let samples = Vec::from_iter(samples.iter().copied().map(Some));
        let records = table.records(&samples, |&(window, fill_id)| {
            let spacings = (0..3).map(move |axis| word(window.radius(axis).recip()));
            let taps = (0..3).flat_map(move |axis| window.taps(axis, [input[axis], output[axis]]));
            let taps = taps.flat_map(|Taps { nearest, first, count, place }| {
                [nearest as u32, first as u32, count as u32, word(place)]
            });
            id_words(fill_id).into_iter().chain(spacings).chain(taps)
        });
        Self { records, input, output }
    }

    /// Blends `f32` voxels under a tent that is wide enough not to alias, and gives 0 outside the
    /// window. A blend leaves out missing voxels, and is missing where its nearest voxel is.
    ///
    /// # Errors
    ///
    /// If `input` is not `f32` of the lengths and samples that were given, or has no voxel.
    pub fn blend(&self, input: &DeviceArray) -> Result<DeviceArray> {
        input.expect_f32("resizing")?;
        let (client, (output, prepared)) = (input.client(), self.prepare(input, Access::March)?);
        if let Some((tables, walk)) = prepared {
            let (cubes, units) = (walk.cube_count(), walk.cube_dim());
            let (from, to) = (input.arg(), output.arg());
            // SAFETY: the walk covers `output`, and a record has taps within `input` for each index.
            unsafe { blend::launch_unchecked(client, cubes, units, from, to, tables, walk.arg()) };
        }
        Ok(output)
    }

    /// Copies the nearest voxels, from an array of any type.
    ///
    /// # Errors
    ///
    /// If `input` has not the lengths and samples that were given, or has no voxel.
    pub fn pick(&self, input: &DeviceArray) -> Result<DeviceArray> {
        let (client, (output, prepared)) = (input.client(), self.prepare(input, Access::Stream)?);
        if let Some((tables, walk)) = prepared {
            let (cubes, units, element) = (walk.cube_count(), walk.cube_dim(), input.element());
            let (from, to) = (input.arg(), output.arg());
            // SAFETY: the walk covers `output`, and a record has taps within `input` for each index.
            unsafe {
                pick::launch_unchecked(client, cubes, units, from, to, tables, walk.arg(), element);
            }
        }
        Ok(output)
    }

    fn prepare(&self, input: &DeviceArray, access: Access) -> Result<Prepared> {
        prepare(["resize", "resizing"], input, &self.records, [self.input, self.output], access)
    }
}

/// The `Taps` of one index along one axis.
#[derive(CubeType)]
struct Tent {
    nearest: u32,
    first: u32,
    count: u32,
    place: f32,
    spacing: f32,
}

#[cube]
impl Tent {
    fn weight(&self, tap: u32) -> f32 {
        (1.0 - (self.place + tap as f32 * self.spacing).abs()).max(0.0)
    }
}

#[cube]
impl AxisTables {
    fn tent(&self, record: usize, #[comptime] axis: usize, index: u32) -> Tent {
        let at = record + HEADER_LEN + TAPS_LEN * self.entry_number(axis, index);
        Tent {
            nearest: self.words[at + NEAREST],
            first: self.words[at + FIRST],
            count: self.words[at + COUNT],
            place: float_at(&self.words, at + PLACE),
            spacing: float_at(&self.words, record + SPACINGS + axis),
        }
    }
}

#[cube(launch_unchecked)]
fn blend(input: &[f32], output: &mut [f32], tables: &AxisTables, walk: Walk) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = tables.rows.locate(run.row);
        let record = record_of(&tables.words, tables.records, row.sample);
        let along_z = tables.tent(record, 0usize, row.z);
        let along_y = tables.tent(record, 1usize, row.y);
        let nearest_line = tables.line(row.channel, along_z.nearest, along_y.nearest);
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let along_x = tables.tent(record, 2usize, x);
            // Measured from one of the values, the mean of equal values is exactly theirs.
            let nearest = input[(nearest_line + along_x.nearest) as usize];
            // Each axis has sums of its own, so a wide tent loses few digits.
            let mut sum = 0.0f32;
            let mut total = 0.0f32;
            for z in 0..along_z.count {
                let mut slice_sum = 0.0f32;
                let mut slice_total = 0.0f32;
                for y in 0..along_y.count {
                    let line = tables.line(row.channel, along_z.first + z, along_y.first + y);
                    let mut line_sum = 0.0f32;
                    let mut line_total = 0.0f32;
                    for tap in 0..along_x.count {
                        let value = input[(line + along_x.first + tap) as usize];
                        let (counts, weight) = (is_present::<f32>(value), along_x.weight(tap));
                        line_sum += select(counts, weight * (value - nearest), 0.0f32);
                        line_total += select(counts, weight, 0.0f32);
                    }
                    slice_sum += along_y.weight(y) * line_sum;
                    slice_total += along_y.weight(y) * line_total;
                }
                sum += along_z.weight(z) * slice_sum;
                total += along_z.weight(z) * slice_total;
            }
            let mean = select(is_present::<f32>(nearest), nearest + sum / total, nearest);
            let is_outside = along_z.count.min(along_y.count).min(along_x.count) == 0;
            output[(run.offset + x) as usize] = select(is_outside, 0.0f32, mean);
        }
    }
}

#[cube(launch_unchecked)]
fn pick<T: Numeric>(
    input: &[T],
    output: &mut [T],
    tables: &AxisTables,
    walk: Walk,
    #[define(T)] _element: ElemType,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = tables.rows.locate(run.row);
        let record = record_of(&tables.words, tables.records, row.sample);
        let fill = rounded::<i64, T>(id_at(&tables.words, record));
        let along_z = tables.tent(record, 0usize, row.z);
        let along_y = tables.tent(record, 1usize, row.y);
        let line = tables.line(row.channel, along_z.nearest, along_y.nearest);
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let along_x = tables.tent(record, 2usize, x);
            let is_outside = along_z.count.min(along_y.count).min(along_x.count) == 0;
            output[(run.offset + x) as usize] =
                select(is_outside, fill, input[(line + along_x.nearest) as usize]);
        }
    }
}
