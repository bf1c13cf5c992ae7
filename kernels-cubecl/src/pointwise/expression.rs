use cubecl::{intrinsic, prelude::*, std::FastDivmod};

use super::{Call, Lanes, Site, Voxels, WantedChannels, Width, call::Function};
use crate::{
    DeviceArray, Error, Result, Table,
    memory::{
        F32,
        table::{Records, float_at, record_of},
    },
    pointwise::are_present,
    tiles::{DevicePart, Part},
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// An `f32` array, and the pointwise [`Call`]s that are still to be made on it.
#[must_use]
pub struct Expression<'a> {
    pub(crate) input: &'a DeviceArray,
    calls: Vec<(&'a Call, &'a [DeviceArray], &'a [DeviceArray])>,
    wanted: Option<&'a WantedChannels>,
    part: Option<&'a Part>,
}

impl<'a> Expression<'a> {
    /// An expression of `input` without any call.
    pub fn of(input: &'a DeviceArray) -> Self {
        Self { input, calls: Vec::new(), wanted: None, part: None }
    }

    /// Makes all channels but the `wanted` ones 0, without reading them.
    pub fn only(self, wanted: Option<&'a WantedChannels>) -> Self {
        Self { wanted, ..self }
    }

    /// Says that the input is a `part` of a larger array. Positions, profiles and noise are then
    /// those of the whole.
    pub fn within(self, part: Option<&'a Part>) -> Self {
        Self { part, ..self }
    }

    /// Adds a call, which may read other `f32` arrays.
    ///
    /// `statistics` are `[N, C, 1, 1, any]`. `fields` have the input's shape, or only one channel.
    pub fn then(
        mut self,
        call: &'a Call,
        statistics: &'a [DeviceArray],
        fields: &'a [DeviceArray],
    ) -> Self {
        self.calls.push((call, statistics, fields));
        self
    }

    /// Makes all the calls in one launch, and gives the result.
    ///
    /// # Errors
    ///
    /// If an array is not `f32`, or a call's draws, profiles, statistics or fields do not fit the
    /// input, or the calls are of different tables.
    pub fn store(&self) -> Result<DeviceArray> {
        let (client, output) = (self.input.client(), self.input.empty_like()?);
        let Some((expression, walk, lanes)) = self.prepare(Access::Stream)? else {
            return Ok(output);
        };
        // SAFETY: `prepare` has checked the expression against the walk, and `output` has its shape.
        unsafe {
            let (count, dim) = (walk.cube_count(), walk.cube_dim());
            store::launch_unchecked(
                client,
                count,
                dim,
                lanes,
                expression,
                output.arg(),
                walk.arg(),
            );
        }
        Ok(output)
    }

    /// Checks all that the kernel relies on. The walk has a row for each channel of each sample.
    pub(crate) fn prepare(
        &self,
        access: Access,
    ) -> Result<Option<(DeviceExpressionLaunch, WalkPlan, VectorSize)>> {
        self.input.expect_f32("arithmetic")?;
        if self.input.is_empty() {
            return Ok(None);
        }
        let (client, [samples, channels, depth, height, width]) =
            (self.input.client(), self.input.shape());
        let table = self.calls.first().map(|(call, ..)| call.numbers.table());
        let wanted = self.wanted.map(|WantedChannels(records)| records);
        let table = table.or(wanted.map(Records::table));
        wanted.zip(table).map_or(Ok(()), |(it, table)| it.check(table, samples * channels))?;
        let calls = self.calls.iter().map(|&(call, statistics, fields)| {
            self.bind(table.expect("there is a call"), call, statistics, fields)
        });
        let lanes = vector_size(client, width | self.part.map_or(0, Part::alignment));
        let columns = depth * height * width / lanes;
        let expression = DeviceExpressionLaunch::new(
            self.input.arg(),
            table.map(|table| table.arg(client)).into_iter().collect(),
            calls.collect::<Result<_>>()?,
            wanted.map(|records| records.start).into_iter().collect(),
            self.part.iter().map(|part| part.arg(self.input)).collect::<Result<_>>()?,
            channels as u32,
            depth as u32,
            height as u32,
            height as u32,
            (width / lanes) as u32,
            columns as u32,
        );
        Ok(Some((expression, WalkPlan::new(client, access, samples * channels, columns), lanes)))
    }

    fn bind(
        &self,
        table: &Table,
        call: &Call,
        statistics: &[DeviceArray],
        fields: &[DeviceArray],
    ) -> Result<BoundCallLaunch> {
        let client = self.input.client();
        let shape @ [samples, channels, depth, height, width] = self.input.shape();
        let (samples, channels) =
            if call.is_per_channel { (samples * channels, 1) } else { (samples, channels) };
        call.numbers.check(table, samples)?;
        call.keys.check(table, samples)?;
        if let Some((profiles, lengths)) = &call.profiles {
            profiles.check(table, samples)?;
            if *lengths != self.part.map_or([depth, height, width], Part::whole) {
                return Err(Error::Mismatch(format!("profiles of {lengths:?} for {shape:?}")));
            }
        }
        let statistics = statistics.iter().map(|array| {
            let count = array.shape()[4];
            array.expect_exactly("a statistic", client, F32, [samples, channels, 1, 1, count])?;
            Ok(StatisticsInputLaunch::new(array.arg(), count))
        });
        let fields = fields.iter().map(|array| {
            let is_shared = array.shape()[1] == 1;
            let channels = if is_shared { 1 } else { channels };
            array.expect_exactly(
                "a field",
                client,
                F32,
                [samples, channels, depth, height, width],
            )?;
            Ok(FieldInputLaunch::new(array.arg(), is_shared))
        });
        Ok(BoundCallLaunch::new(
            call.numbers.start,
            call.keys.start,
            call.profiles.iter().map(|(profiles, _)| profiles.start).collect(),
            statistics.collect::<Result<_>>()?,
            fields.collect::<Result<_>>()?,
            call.count,
            call.function,
            call.keeps_missing,
            call.is_per_channel,
        ))
    }
}

/// The device's side of an [`Expression`]. A column is one vector of a channel.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct DeviceExpression {
    input: Box<[Voxels]>,
    /// One table, or none if nothing has records.
    words: Sequence<Box<[u32]>>,
    calls: Sequence<BoundCall>,
    /// The records of the wanted channels, unless all are wanted.
    wanted: Sequence<u32>,
    /// Where the input lies in the whole array, unless it is the whole.
    part: Sequence<DevicePart>,
    channels: FastDivmod<u32>,
    depth: u32,
    height: u32,
    rows_per_slice: FastDivmod<u32>,
    columns_per_row: FastDivmod<u32>,
    columns: u32,
}

#[derive(CubeType, CubeLaunch)]
struct BoundCall {
    numbers: u32,
    keys: u32,
    profiles: Sequence<u32>,
    statistics: Sequence<StatisticsInput>,
    fields: Sequence<FieldInput>,
    #[cube(comptime)]
    count: usize,
    #[cube(comptime)]
    function: Function,
    #[cube(comptime)]
    keeps_missing: bool,
    #[cube(comptime)]
    is_per_channel: bool,
}

#[derive(CubeType, CubeLaunch)]
struct StatisticsInput {
    values: Box<[f32]>,
    #[cube(comptime)]
    count: usize,
}

#[derive(CubeType, CubeLaunch)]
struct FieldInput {
    voxels: Box<[Voxels]>,
    #[cube(comptime)]
    is_shared: bool,
}

#[cube]
impl DeviceExpression {
    /// The value of a column of the channel `row`, which is counted through the batch.
    pub fn at(&self, row: u32, column: u32) -> Voxels {
        let count = self.wanted.len();
        if comptime!(count == 0) {
            self.compute(row, column)
        } else {
            let mut value = Vector::<f32, Lanes>::new(0.0f32);
            if record_of(&self.words[0usize], self.wanted[0usize], row) != 0 {
                value = self.compute(row, column);
            }
            value
        }
    }

    /// The sample and the channel that `call` takes `row` for.
    fn locate(&self, call: &BoundCall, row: u32) -> (u32, u32) {
        let sample = if call.is_per_channel { row } else { self.channels.div(row) };
        let channel = if call.is_per_channel { 0u32.runtime() } else { self.channels.modulo(row) };
        (sample, channel)
    }

    fn in_whole(&self, #[comptime] axis: usize, index: u32) -> u32 {
        let parts = self.part.len();
        if comptime!(parts == 0) { index } else { self.part[0usize].in_whole(axis, index) }
    }

    fn compute(&self, row: u32, column: u32) -> Voxels {
        let mut value = self.input[(row * self.columns + column) as usize];
        #[unroll]
        for number in 0..self.calls.len() {
            let call = &self.calls[number];
            let (sample, _) = self.locate(call, row);
            let record = record_of(&self.words[0usize], call.numbers, sample);
            if record != 0 {
                let result = invoke(value, &self.site(call, record, row, column), call.function);
                value = if call.keeps_missing {
                    select_many(are_present(value), result, value)
                } else {
                    result
                };
            }
        }
        value
    }

    fn site(&self, call: &BoundCall, record: usize, row: u32, column: u32) -> Site {
        let words = &self.words[0usize];
        let (sample, channel) = self.locate(call, row);
        let (line, vector) = self.columns_per_row.div_mod(column);
        let (slice, line) = self.rows_per_slice.div_mod(line);
        let z = self.in_whole(0usize, slice);
        let y = self.in_whole(1usize, line);
        let x = self.in_whole(2usize, vector * Lanes::value() as u32);
        let parts = self.part.len();
        let depth =
            if comptime!(parts == 0) { self.depth } else { self.part[0usize].whole(0usize) };
        let height =
            if comptime!(parts == 0) { self.height } else { self.part[0usize].whole(1usize) };

        let mut numbers = Sequence::new();
        #[unroll]
        for index in 0..call.count {
            numbers.push(float_at(words, record + index));
        }

        let mut statistics = Sequence::new();
        #[unroll]
        for array in 0..call.statistics.len() {
            let array = &call.statistics[array];
            #[unroll]
            for index in 0..array.count {
                statistics.push(array.values[row as usize * array.count + index]);
            }
        }

        let mut fields = Sequence::new();
        #[unroll]
        for field in 0..call.fields.len() {
            let field = &call.fields[field];
            let row = if field.is_shared { sample } else { row };
            fields.push(field.voxels[(row * self.columns + column) as usize]);
        }

        let mut profiles = Sequence::new();
        #[unroll]
        for only in 0..call.profiles.len() {
            let start = record_of(words, call.profiles[only], sample) as u32;
            let mut along_x = Vector::<f32, Lanes>::new(0.0f32);
            #[unroll]
            for lane in 0..Lanes::value() {
                let first = (start + depth + height + x) as usize;
                along_x.insert(lane, float_at(words, first + lane));
            }
            profiles.push(Vector::new(float_at(words, (start + z) as usize)));
            profiles.push(Vector::new(float_at(words, (start + depth + y) as usize)));
            profiles.push(along_x);
        }

        let mut lanes = Vector::<f32, Lanes>::new(0.0f32);
        #[unroll]
        for lane in 0..Lanes::value() {
            lanes.insert(lane, lane as f32);
        }
        let mut position = Sequence::new();
        position.push(Vector::new(z as f32));
        position.push(Vector::new(y as f32));
        position.push(Vector::new(x as f32) + lanes);

        let mut index = (channel * self.columns + column) * Lanes::value() as u32;
        let mut beyond_32_bits = 0u32;
        if comptime!(parts > 0) {
            let line = (channel as u64 * depth as u64 + z as u64) * height as u64 + y as u64;
            let wide = line * self.part[0usize].whole(2usize) as u64 + x as u64;
            index = wide as u32;
            beyond_32_bits = (wide >> 32) as u32;
        }

        let mut key = Sequence::new();
        // Each 2^32 voxels have a key of their own, so noise never repeats.
        key.push(words[record_of(words, call.keys, sample)] ^ beyond_32_bits);
        key.push(words[record_of(words, call.keys, sample) + 1]);

        Site { numbers, statistics, fields, profiles, position, key, channel, index }
    }
}

#[cube]
#[allow(unused_variables, reason = "only the expansion uses them")]
fn invoke(x: Voxels, site: &Site, #[comptime] function: Function) -> Voxels {
    intrinsic!(|scope| (function.expand)(scope, x, site))
}

#[cube(launch_unchecked)]
fn store(_width: Width, expression: &DeviceExpression, output: &mut [Voxels], walk: Walk) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            output[(run.offset + column) as usize] = expression.at(run.row, column);
        }
    }
}
