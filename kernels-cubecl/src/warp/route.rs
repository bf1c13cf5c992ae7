//! The host's side of following voxels back through geometric steps.

use cubecl::prelude::*;
use itertools::iproduct;

use super::{
    Affine,
    trace::{AFFINE_WORDS, FieldLaunch, Kind, LegLaunch, ONE, PathLaunch},
};
use crate::{
    Border, DeviceArray, Error, Result, Table,
    table::{Records, word},
};

/// Keep products of fixed-point numbers within 64 bits.
const MAX_FACTOR: f64 = 4096.0;
const MAX_OFFSET: f64 = (1 << 30) as f64;

/// A geometric step: for each position in its output, the position in its input.
#[derive(Clone, Debug)]
#[must_use]
pub struct Stage {
    map: Map,
    input: [usize; 3],
    output: [usize; 3],
    border: Option<Border>,
    fills: Vec<f64>,
}

#[derive(Clone, Debug)]
enum Map {
    Affine { sources: Vec<Affine>, is_exact: bool },
    Displacement { reaches: Vec<f64>, is_inverse: bool },
}

impl Stage {
    fn new(map: Map, input: [usize; 3], output: [usize; 3]) -> Self {
        Self { map, input, output, border: None, fills: Vec::new() }
    }

    /// Each sample's output at `p` is its input at `source.apply(p)`. The shapes are ZYX.
    pub fn affine(sources: Vec<Affine>, input: [usize; 3], output: [usize; 3]) -> Self {
        Self::new(Map::Affine { sources, is_exact: false }, input, output)
    }

    /// The same for maps that take voxel centres to voxel centres, so that nothing is blended.
    pub fn exact(sources: Vec<Affine>, input: [usize; 3], output: [usize; 3]) -> Self {
        Self::new(Map::Affine { sources, is_exact: true }, input, output)
    }

    /// The output at `p` is the input at `p + gain · field(p)`. Both come from the device.
    ///
    /// No component goes beyond the sample's reach, and at a reach of 0 the field is not read.
    pub fn displacement(reaches: Vec<f64>, shape: [usize; 3]) -> Self {
        Self::new(Map::Displacement { reaches, is_inverse: false }, shape, shape)
    }

    /// What lies beyond the input. With `None`, positions go on unchanged to the stage before.
    pub fn border(self, border: Option<Border>) -> Self {
        Self { border, ..self }
    }

    /// Each sample's value beyond a constant border. The default is 0.
    pub fn fills(self, fills: Vec<f64>) -> Self {
        Self { fills, ..self }
    }

    /// The same with the border and the fill values of `other`.
    pub fn edge_of(self, other: &Self) -> Self {
        self.border(other.border).fills(other.fills.clone())
    }

    /// The stage that undoes this one. A displacement must change by less than a voxel per voxel.
    pub fn inverse(&self) -> Self {
        let map = match self.map.clone() {
            Map::Affine { sources, is_exact } => Map::Affine {
                sources: sources.into_iter().map(Affine::inverse).collect(),
                is_exact,
            },
            Map::Displacement { reaches, is_inverse } => {
                Map::Displacement { reaches, is_inverse: !is_inverse }
            }
        };
        Self::new(map, self.output, self.input).border(self.border)
    }

    /// The ZYX shape of its input.
    pub fn input(&self) -> [usize; 3] {
        self.input
    }

    /// The ZYX shape of its output.
    pub fn output(&self) -> [usize; 3] {
        self.output
    }

    /// Whether it takes voxel centres to voxel centres.
    fn is_exact(&self) -> bool {
        matches!(self.map, Map::Affine { is_exact: true, .. })
    }

    /// Whether it blends across the seam of its input. In a [`Route`], only the first stage can.
    pub fn wraps(&self) -> bool {
        self.border == Some(Border::Wrap)
    }

    /// Whether the host knows its positions.
    pub fn is_affine(&self) -> bool {
        matches!(self.map, Map::Affine { .. })
    }

    /// An affine map for `sample`, and how far its positions may lie from that map's.
    pub fn bound(&self, sample: usize) -> (Affine, f64) {
        match &self.map {
            Map::Affine { sources, .. } => (sources[sample], 0.0),
            Map::Displacement { reaches, .. } => (Affine::IDENTITY, reaches[sample]),
        }
    }

    /// Whether all of its output is known to come from within its input.
    fn stays_inside(&self) -> bool {
        let Map::Affine { sources, .. } = &self.map else { return false };
        let is_inside = |at: [f64; 3]| {
            at.into_iter().zip(self.input).all(|(at, length)| (0.0..length as f64).contains(&at))
        };
        let [z, y, x] = self.output.map(|length| [0.0, length as f64 - 1.0]);
        let mut corners = iproduct!(sources, z, y, x).map(|(it, z, y, x)| it.apply([z, y, x]));
        corners.all(is_inside)
    }

    fn records(&self, table: &Table) -> Result<Records> {
        let fill = |sample: usize| word(self.fills.get(sample).copied().unwrap_or(0.0));
        Ok(match &self.map {
            Map::Affine { sources, .. } => {
                let records = (0..)
                    .zip(sources)
                    .map(|(sample, source)| Ok(Some((fill(sample), fixed_point(*source)?))));
                let records = records.collect::<Result<Vec<_>>>()?;
                table.records(&records, |&(fill, map)| [fill].into_iter().chain(map))
            }
            Map::Displacement { reaches, .. } => {
                let record = |(sample, &reach): (_, &f64)| {
                    Some([fill(sample), word(reach.clamp(0.0, MAX_OFFSET))])
                };
                table.records(&Vec::from_iter((0..).zip(reaches).map(record)), |&record| record)
            }
        })
    }
}

fn fixed_point(map: Affine) -> Result<[u32; AFFINE_WORDS]> {
    let columns @ [z, y, x, origin] = map.columns();
    let is_within = |values: &[f64], limit| values.iter().all(|value| value.abs() <= limit);
    if !is_within([z, y, x].as_flattened(), MAX_FACTOR) || !is_within(&origin, MAX_OFFSET) {
        let reason = "they must be finite, and steps at most 4096 voxels";
        return Err(Error::Frame { origin, axes: Box::new([z, y, x]), reason });
    }
    let fixed = columns.map(|column| column.map(|value| (value * ONE as f64).round() as i64));
    Ok(bytemuck::cast(fixed))
}

/// Stages that are resampled once, together.
///
/// Its launchers take `fields`, which are two `f32` arrays for each displacement, in order:
/// - the field, `[N, 3, Z, Y, X]` or `[N, 2, 1, Y, X]`. It is constant along an axis of length 1;
/// - its gain, `[N, 1, 1, 1, 1]`.
#[derive(Clone, Debug)]
pub struct Route {
    table: Table,
    stages: Vec<(Stage, Records)>,
}

impl Route {
    /// `stages` are in the order in which they act, and there is at least one.
    pub fn new(table: &Table, stages: impl IntoIterator<Item = Stage>) -> Result<Self> {
        let stages = stages.into_iter().map(|stage| stage.records(table).map(|it| (stage, it)));
        let stages: Vec<_> = stages.collect::<Result<_>>()?;
        if stages.is_empty() {
            return Err(Error::Mismatch("a route needs a stage".into()));
        }
        Ok(Self { table: table.clone(), stages })
    }

    pub(super) fn first(&self) -> &Stage {
        &self.stages[0].0
    }

    pub(super) fn output(&self) -> [usize; 3] {
        self.stages[self.stages.len() - 1].0.output
    }

    pub(super) fn is_exact(&self) -> bool {
        self.stages.iter().all(|(stage, _)| stage.is_exact())
    }

    /// Whether each row of its output is a straight line of its input's voxels.
    pub(super) fn is_straight(&self) -> bool {
        // A border also meets the positions that later stages pass on.
        let stages = self.stages.iter().map(|(stage, _)| stage);
        self.is_exact() && stages.skip_while(|it| it.border.is_none()).all(Stage::stays_inside)
    }

    /// Checks the records and fields, for a batch that is not empty.
    pub(super) fn path(
        &self,
        client: &Client,
        samples: usize,
        fields: &[DeviceArray],
    ) -> Result<PathLaunch> {
        let mut fields = fields.as_chunks().0.iter();
        let mut leg = |(stage, records): &(Stage, Records)| {
            records.check(&self.table, samples)?;
            let (kind, field) = match stage.map {
                Map::Affine { is_exact: true, .. } => (Kind::Exact, None),
                Map::Affine { .. } => (Kind::Affine, None),
                Map::Displacement { is_inverse, .. } => {
                    let missing = || Error::Mismatch("a displacement lacks its field".into());
                    let field = field_arg(fields.next().ok_or_else(missing)?, samples)?;
                    (if is_inverse { Kind::Undisplace } else { Kind::Displace }, Some(field))
                }
            };
            let lengths = stage.input.iter().map(|&length| length.max(1) as u32).collect();
            Ok(LegLaunch::new(
                records.start,
                lengths,
                field.into_iter().collect(),
                kind,
                stage.border,
            ))
        };
        let legs = self.stages.iter().map(&mut leg).collect::<Result<Vec<_>>>()?;
        Ok(PathLaunch::new(self.table.arg(client), legs.into_iter().rev().collect()))
    }
}

fn field_arg([field, gain]: &[DeviceArray; 2], samples: usize) -> Result<FieldLaunch> {
    let [_, components, depth, height, width] = field.shape().map(|length| length.max(1));
    let components = components.clamp(2, 3);
    field.expect_f32("a displacement")?;
    field.expect_shape("a displacement", [samples, components, depth, height, width])?;
    gain.expect_f32("a gain")?;
    gain.expect_shape("a gain", [samples, 1, 1, 1, 1])?;
    let lengths = [depth, height, width].into_iter().map(|length| length as u32).collect();
    Ok(FieldLaunch::new(field.arg(), gain.arg(), lengths, components))
}
