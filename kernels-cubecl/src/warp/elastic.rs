//! A random cubic B-spline field, in four launches: its knots, their YX planes at full
//! resolution, the field itself with its slopes, and its gain.

use std::array::from_fn;

use cubecl::{prelude::*, std::FastDivmod};

use crate::{
    DeviceArray, Error, Result, Table,
    math::vector::least,
    memory::{
        F32,
        table::{Records, float_at, record_of, word},
    },
    random::normal,
    walk::{Access, Rows, Walk, WalkPlan, is_cpu, vector_size},
};

/// No component may change by more than this over a step along all axes, so the warp never folds.
const MAX_SLOPE: f32 = 0.8;
/// With wider vectors, a GPU's registers hold too few of the field's marches.
const GPU_LANES: usize = 2;
// A sample's record. The last is each knot's share in the mean, for one axis after another.
const MAGNITUDE: usize = 0;
const KNOTS_PER_VOXEL: usize = 1;
const KNOTS: usize = 4;
const SHARES: usize = 7;
/// A run's largest differences along z, y and x, and its sum of squares.
const PARTIAL_LEN: usize = 4;

/// The smoothness and the size of one sample's elastic field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deformation {
    /// At least 1, on which the room for the knots relies.
    spacing: [f64; 3],
    magnitude: f64,
}

impl Deformation {
    /// A field with `spacing` voxels between its knots along z, y and x, where less than 1 counts
    /// as 1.
    ///
    /// `magnitude` is the root of its mean squared length, unless the warp would then fold.
    pub fn new(spacing: [f64; 3], magnitude: f64) -> Self {
        Self { spacing: spacing.map(|spacing| spacing.max(1.0)), magnitude }
    }

    fn knots(&self, lengths: [usize; 3]) -> [usize; 3] {
        from_fn(|axis| (lengths[axis].saturating_sub(1) as f64 / self.spacing[axis]) as usize + 4)
    }

    fn record(&self, lengths: [usize; 3]) -> Vec<u32> {
        let knots = self.knots(lengths);
        let mut record = vec![word(self.magnitude)];
        record.extend(self.spacing.map(|spacing| word(spacing.recip())));
        record.extend(knots.map(|count| count as u32));
        for axis in 0..3 {
            let mut shares = vec![0.0; knots[axis]];
            for index in 0..lengths[axis] {
                let place = index as f64 / self.spacing[axis];
                let first = place as usize;
                let t = place - first as f64;
                let s = 1.0 - t;
                let middle = |t: f64| 4.0 + t * t * (3.0 * t - 6.0);
                let sixths = [s * s * s, middle(t), middle(s), t * t * t];
                for (share, sixths) in shares[first..first + 4].iter_mut().zip(sixths) {
                    *share += sixths;
                }
            }
            record.extend(shares.iter().map(|sixths| word(sixths / (6 * lengths[axis]) as f64)));
        }
        record
    }
}

/// Makes a random smooth field and its gain, for
/// [`Stage::displacement`](super::Stage::displacement).
///
/// Each component is a cubic B-spline over standard normal knots, less its mean over the array.
#[derive(Clone, Debug)]
pub struct ElasticField {
    records: Records,
    keys: Records,
    shape: [usize; 5],
    most_knots: [usize; 3],
}

impl ElasticField {
    /// Prepares fields of `shape`, whose channels are the components. Each sample's key fixes its
    /// knots.
    ///
    /// Scratch memory is sized for the `finest` deformation, so that it is the same in every batch.
    ///
    /// # Errors
    ///
    /// If a deformation is finer than `finest`, there is not a key and an entry for each sample, or
    /// `shape` has more than 2^31 elements.
    pub fn new(
        table: &Table,
        shape @ [_, _, lengths @ ..]: [usize; 5],
        keys: &[u64],
        deformations: &[Option<Deformation>],
        finest: Deformation,
    ) -> Result<Self> {
        DeviceArray::checked_len(shape)?;
        let most_knots = finest.knots(lengths);
        let fits = |it: &Deformation| (0..3).all(|axis| it.spacing[axis] >= finest.spacing[axis]);
        if !deformations.iter().flatten().all(fits) {
            return Err(Error::Mismatch(format!("a deformation is finer than {finest:?}")));
        }
        let records = table.records(deformations, |deformation| deformation.record(lengths));
        records.check(table, shape[0])?;
        let keys = table.keys(keys);
        keys.check(table, shape[0])?;
        Ok(Self { records, keys, shape, most_knots })
    }

    /// Returns the field and its gain. Both are unspecified for a sample without a deformation.
    ///
    /// # Errors
    ///
    /// If the device has no room for the field or its knots.
    pub fn launch(&self, client: &Client) -> Result<[DeviceArray; 2]> {
        let [samples, components, depth, height, width] = self.shape;
        let array = |shape| DeviceArray::empty(client, F32, shape);
        let (field, gains) = (array(self.shape)?, array([samples, 1, 1, 1, 1])?);
        if field.is_empty() {
            return Ok([field, gains]);
        }
        let [slices, lines, places] = self.most_knots;
        let knots = array([samples, components, slices, lines, places])?;
        let means = array([samples, components, 1, 1, 1])?;
        let planes = array([samples, components, slices, height, width])?;
        let widest = if is_cpu(client) { width } else { GPU_LANES };
        let (rows, lanes) = (samples * components, vector_size(client, width).min(widest));
        let each_component = WalkPlan::new(client, Access::Reduce, rows, 1);
        let each_line = WalkPlan::new(client, Access::Stream, planes.len() / width, width);
        let each_column = WalkPlan::new(client, Access::March, rows, height * width / lanes);
        let each_sample = WalkPlan::new(client, Access::Reduce, samples, 1);
        let runs = each_column.runs_per_row();
        let partials = array([samples, components, 1, runs, PARTIAL_LEN])?;
        let splines = || {
            let [components, depth, height, width, slices, knots] =
                [components, depth, height, width, slices, knots.len() / rows].map(|it| it as u32);
            let words = self.records.table().arg(client);
            SplinesLaunch::new(
                words,
                self.records.start,
                components,
                depth,
                height,
                width,
                slices,
                knots,
            )
        };

        // SAFETY: `new` has checked that each sample has a key, and no more knots than there is
        // room for. Each walk covers the array that it writes, and a spline's cell is clamped.
        unsafe {
            let walk = each_component;
            let (count, dim) = (walk.cube_count(), walk.cube_dim());
            draw_knots::launch_unchecked(
                client,
                count,
                dim,
                splines(),
                self.keys.start,
                knots.arg(),
                means.arg(),
                walk.arg(),
            );
            let walk = each_line;
            let (count, dim, rows) =
                (walk.cube_count(), walk.cube_dim(), Rows::arg(planes.shape()));
            fill_planes::launch_unchecked(
                client,
                count,
                dim,
                splines(),
                knots.arg(),
                means.arg(),
                planes.arg(),
                rows,
                walk.arg(),
            );
            let walk = each_column;
            fill_field::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                lanes,
                splines(),
                planes.arg(),
                planes.arg(),
                field.arg(),
                partials.arg(),
                (width / lanes) as u32,
                walk.arg(),
            );
            let walk = each_sample;
            let (count, dim) = (walk.cube_count(), walk.cube_dim());
            find_gains::launch_unchecked(
                client,
                count,
                dim,
                splines(),
                partials.arg(),
                gains.arg(),
                runs as u32,
                walk.arg(),
            );
        }
        Ok([field, gains])
    }
}

#[derive(CubeType, CubeLaunch)]
struct Splines {
    words: Box<[u32]>,
    records: u32,
    components: u32,
    depth: u32,
    height: u32,
    width: u32,
    /// The room for one component: its planes, and its knots.
    planes: u32,
    knots: u32,
}

/// The four knots that reach an index: the first, and each one's weight.
#[derive(CubeType)]
struct KnotSpan {
    first: u32,
    weights: Sequence<f32>,
}

#[cube]
impl Splines {
    fn record(&self, sample: u32) -> usize {
        record_of(&self.words, self.records, sample)
    }

    fn span(&self, record: usize, #[comptime] axis: usize, index: u32) -> KnotSpan {
        let place = index as f32 * float_at(&self.words, record + KNOTS_PER_VOXEL + axis);
        let first = (place as u32).min(self.words[record + KNOTS + axis] - 4);
        let t = place - first as f32;
        let s = 1.0 - t;
        let mut weights = Sequence::<f32>::new();
        weights.push(s * s * s * comptime!(1.0f32 / 6.0));
        weights.push(comptime!(2.0f32 / 3.0) + t * t * (0.5 * t - 1.0));
        weights.push(comptime!(2.0f32 / 3.0) + s * s * (0.5 * s - 1.0));
        weights.push(t * t * t * comptime!(1.0f32 / 6.0));
        KnotSpan { first, weights }
    }
}

/// The weights of a spline add up to 1, so the field's mean can be taken from the knots.
#[cube(launch_unchecked)]
fn draw_knots(splines: &Splines, keys: u32, knots: &mut [f32], means: &mut [f32], walk: Walk) {
    let words = &splines.words;
    for row in walk.first_run()..walk.end_run() {
        let lane = walk.run(row).first;
        let record = splines.record(row / splines.components);
        if record != 0 {
            let key = record_of(words, keys, row / splines.components);
            let slices = words[record + KNOTS];
            let lines = words[record + KNOTS + 1];
            let places = words[record + KNOTS + 2];
            let count = slices * lines * places;
            let mut sum = 0.0f32;
            for knot in range_stepped(lane, count, walk.lanes()) {
                let number = row % splines.components * count + knot;
                let value = normal::<Const<1>>(number, words[key], words[key + 1]).extract(0usize);
                knots[(row * splines.knots + knot) as usize] = value;
                let shares = record + SHARES;
                sum += value
                    * float_at(words, shares + (knot / (lines * places)) as usize)
                    * float_at(words, shares + (slices + knot / places % lines) as usize)
                    * float_at(words, shares + (slices + lines + knot % places) as usize);
            }
            let mean = walk.plane_sum::<f32>(sum);
            if lane == 0 {
                means[row as usize] = mean;
            }
        }
    }
}

#[cube(launch_unchecked)]
#[allow(clippy::collapsible_if, reason = "in a kernel, `&&` reads both sides")]
fn fill_planes(
    splines: &Splines,
    knots: &[f32],
    means: &[f32],
    planes: &mut [f32],
    rows: Rows,
    walk: Walk,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        let record = splines.record(row.sample);
        if record != 0 {
            if row.z < splines.words[record + KNOTS] {
                let lines = splines.words[record + KNOTS + 1];
                let places = splines.words[record + KNOTS + 2];
                let down = splines.span(record, 1usize, row.y);
                let mean = means[row.channel as usize];
                let start = row.channel * splines.knots + (row.z * lines + down.first) * places;
                for x in range_stepped(run.first, run.end, walk.lanes()) {
                    let along = splines.span(record, 2usize, x);
                    let mut sum = 0.0f32;
                    #[unroll]
                    for j in 0..4usize {
                        let first = (start + j as u32 * places + along.first) as usize;
                        let mut line = 0.0f32;
                        #[unroll]
                        for i in 0..4usize {
                            line += along.weights[i] * (knots[first + i] - mean);
                        }
                        sum += down.weights[j] * line;
                    }
                    planes[(run.offset + x) as usize] = sum;
                }
            }
        }
    }
}

/// Marches along z. Differences along y and x are splines too, over the planes' differences.
#[cube(launch_unchecked)]
fn fill_field<N: Size>(
    splines: &Splines,
    planes: &[Vector<f32, N>],
    plane_voxels: &[f32],
    field: &mut [Vector<f32, N>],
    partials: &mut [f32],
    columns_per_row: FastDivmod<u32>,
    walk: Walk,
) {
    let lanes = N::value();
    let zero = Vector::<f32, N>::new(0.0f32);
    let row_stride = splines.width / lanes as u32;
    let slice_stride = splines.height * row_stride;
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let record = splines.record(run.row / splines.components);
        if record != 0 {
            let mut squares = zero;
            let mut steepest = Array::<Vector<f32, N>>::new(3usize);
            #[unroll]
            for axis in 0..3usize {
                steepest[axis] = zero;
            }
            for column in range_stepped(run.first, run.end, walk.lanes()) {
                let (y, vector) = columns_per_row.div_mod(column);
                let down = select(y + 1 < splines.height, row_stride, 0u32);
                let beyond = lanes as u32 - u32::cast_from(vector + 1 == row_stride);
                // For each of four planes: its value, and its differences along y and x.
                let mut near = Array::<Vector<f32, N>>::new(12usize);
                let mut first = u32::MAX.runtime();
                let mut previous = zero;
                for z in 0..splines.depth {
                    let span = splines.span(record, 0usize, z);
                    if span.first != first {
                        first = span.first;
                        #[unroll]
                        for k in 0..4usize {
                            let at = (run.row * splines.planes + first + k as u32) * slice_stride
                                + column;
                            let value = planes[at as usize];
                            let mut right = value;
                            #[unroll]
                            for lane in 1..lanes {
                                right.insert(comptime!(lane - 1), value.extract(lane));
                            }
                            let next = plane_voxels[(at * lanes as u32 + beyond) as usize];
                            right.insert(comptime!(lanes - 1), next);
                            near[comptime!(3 * k)] = value;
                            near[comptime!(3 * k + 1)] = planes[(at + down) as usize] - value;
                            near[comptime!(3 * k + 2)] = right - value;
                        }
                    }
                    #[unroll]
                    for axis in 0..3usize {
                        let mut sum = zero;
                        #[unroll]
                        for k in 0..4usize {
                            sum += near[comptime!(3 * k + axis)] * Vector::new(span.weights[k]);
                        }
                        let mut difference = sum;
                        if comptime!(axis == 0) {
                            field[((run.row * splines.depth + z) * slice_stride + column)
                                as usize] = sum;
                            squares += sum * sum;
                            difference = select(z == 0, zero, sum - previous);
                            previous = sum;
                        }
                        let (size, most) = (difference.abs(), steepest[axis]);
                        steepest[axis] = select_many(size.greater_than(&most), size, most);
                    }
                }
            }
            let at = index as usize * PARTIAL_LEN;
            let squares = walk.plane_sum::<f32>(squares.vector_sum());
            if run.first == run.start {
                partials[at + 3] = squares;
            }
            #[unroll]
            for axis in 0..3usize {
                let most = walk.plane_max(-least::<N>(-steepest[axis]));
                if run.first == run.start {
                    partials[at + axis] = most;
                }
            }
        }
    }
}

#[cube(launch_unchecked)]
fn find_gains(splines: &Splines, partials: &[f32], gains: &mut [f32], runs: u32, walk: Walk) {
    for sample in walk.first_run()..walk.end_run() {
        let lane = walk.run(sample).first;
        let record = splines.record(sample);
        if record != 0 {
            let mut squares = 0.0f32;
            let mut slope = 0.0f32;
            for row in sample * splines.components..(sample + 1) * splines.components {
                let mut along_z = 0.0f32;
                let mut along_y = 0.0f32;
                let mut along_x = 0.0f32;
                for run in range_stepped(lane, runs, walk.lanes()) {
                    let at = (row * runs + run) as usize * PARTIAL_LEN;
                    along_z = along_z.max(partials[at]);
                    along_y = along_y.max(partials[at + 1]);
                    along_x = along_x.max(partials[at + 2]);
                    squares += partials[at + 3];
                }
                slope = slope.max(
                    walk.plane_max(along_z) + walk.plane_max(along_y) + walk.plane_max(along_x),
                );
            }
            let voxels = splines.depth * splines.height * splines.width;
            let length = (walk.plane_sum::<f32>(squares) / voxels as f32).sqrt();
            let gain =
                (float_at(&splines.words, record + MAGNITUDE) / length).min(MAX_SLOPE / slope);
            if lane == 0 {
                gains[sample as usize] = select(slope > 0.0, gain, 0.0f32);
            }
        }
    }
}
