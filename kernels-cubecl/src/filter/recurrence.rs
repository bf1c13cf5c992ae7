use cubecl::{prelude::*, std::FastDivmod};

use crate::{
    DeviceArray, Result, Table,
    memory::table::{Records, float_at, record_of, word},
    walk::{Access, Walk, WalkPlan},
};

/// A recursive filter along one axis: `out[i] = own·x[i] + carried·roll(out[i − 1], shift)`, from
/// `out[0] = x[0]`.
#[derive(Clone, Debug)]
pub struct Recurrence {
    records: Records,
    lengths: [usize; 3],
    axis: usize,
}

impl Recurrence {
    /// A filter for arrays of the ZYX `lengths`, along `axis`, where z is 0. `terms` gives a draw's
    /// `own`, its `carried`, and its ZYX `shift`, whose entry for `axis` does not count.
    pub fn new<D: PartialEq>(
        table: &Table,
        lengths: [usize; 3],
        axis: usize,
        draws: &[Option<D>],
        terms: impl Fn(&D) -> (f64, f64, [i32; 3]),
    ) -> Self {
        let axis = axis.min(2);
        let records = table.records(draws, |draw| {
            let (own, carried, shift) = terms(draw);
            let [row, column] = across(axis)
                .map(|it| i64::from(shift[it]).rem_euclid(lengths[it].max(1) as i64) as u32);
            [word(own), word(carried), row, column]
        });
        Self { records, lengths, axis }
    }

    /// Filters `input`.
    ///
    /// # Errors
    ///
    /// Unless `input` is `f32` of the lengths and samples that were given.
    pub fn launch(&self, input: &DeviceArray) -> Result<DeviceArray> {
        let (client, [samples, channels, ..]) = (input.client(), input.shape());
        let [depth, height, width] = self.lengths;
        input.expect_f32("a recurrence")?;
        input.expect_shape("a recurrence", [samples, channels, depth, height, width])?;
        let (words, output) = (self.records.arg(client, samples)?, input.empty_like()?);
        if input.is_empty() {
            return Ok(output);
        }
        let (strides, [row, column]) = ([height * width, width, 1], across(self.axis));
        let order = [self.axis, row, column];
        let lines = RolledLinesLaunch::new(
            channels as u32,
            order.map(|axis| self.lengths[axis] as u32).into_iter().collect(),
            order.map(|axis| strides[axis] as u32).into_iter().collect(),
            self.lengths[column] as u32,
        );
        let across = self.lengths[row] * self.lengths[column];
        let walk = WalkPlan::new(client, Access::March, input.channels(), across);
        // SAFETY: each column of the walk is a line, which wraps around within its channel.
        unsafe {
            carry::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                input.arg(),
                output.arg(),
                words,
                self.records.start,
                lines,
                walk.arg(),
            );
        }
        Ok(output)
    }
}

fn across(axis: usize) -> [usize; 2] {
    [[1, 2], [0, 2], [0, 1]][axis]
}

/// The lines that follow the roll. The lists have the recurrence's axis first.
#[derive(CubeType, CubeLaunch)]
struct RolledLines {
    channels: FastDivmod<u32>,
    lengths: Sequence<u32>,
    strides: Sequence<u32>,
    by_columns: FastDivmod<u32>,
}

#[cube]
impl RolledLines {
    /// `index + shift`, wrapped around `axis`. Both are less than its length.
    fn wrapped(&self, index: u32, shift: u32, #[comptime] axis: usize) -> u32 {
        index + shift - select(index + shift >= self.lengths[axis], self.lengths[axis], 0u32)
    }

    /// The index within its slice of a line that has been rolled so far.
    fn place(&self, line: u32, rows: u32, columns: u32) -> u32 {
        let (row, column) = self.by_columns.div_mod(line);
        self.wrapped(row, rows, 1usize) * self.strides[1usize]
            + self.wrapped(column, columns, 2usize) * self.strides[2usize]
    }
}

/// A line follows the roll, so a unit reads only what it has written itself.
#[cube(launch_unchecked)]
fn carry(
    input: &[f32],
    output: &mut [f32],
    words: &[u32],
    records: u32,
    lines: RolledLines,
    walk: Walk,
) {
    let channel_len = lines.lengths[0usize] * lines.lengths[1usize] * lines.lengths[2usize];
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let record = record_of(words, records, lines.channels.div(run.row));
        let mut rows = 0u32;
        let mut columns = 0u32;
        for step in 0..lines.lengths[0usize] {
            let slice = run.row * channel_len + step * lines.strides[0usize];
            if record == 0 || step == 0 {
                for line in range_stepped(run.first, run.end, walk.lanes()) {
                    let at = (slice + lines.place(line, 0u32, 0u32)) as usize;
                    output[at] = input[at];
                }
            } else {
                let (own, carried) = (float_at(words, record), float_at(words, record + 1));
                let is_mean = (own + carried - 1.0).abs() < 1e-6;
                let next_rows = lines.wrapped(rows, words[record + 2], 1usize);
                let next_columns = lines.wrapped(columns, words[record + 3], 2usize);
                for line in range_stepped(run.first, run.end, walk.lanes()) {
                    let before = slice - lines.strides[0usize] + lines.place(line, rows, columns);
                    let at = (slice + lines.place(line, next_rows, next_columns)) as usize;
                    let (value, earlier) = (input[at], output[before as usize]);
                    // Rounding must not give a mean of equal values a slope.
                    let is_level = is_mean && value == earlier;
                    output[at] = select(is_level, value, own * value + carried * earlier);
                }
                rows = next_rows;
                columns = next_columns;
            }
        }
    }
}
