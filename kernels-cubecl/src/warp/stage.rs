//! One geometric step, as the host describes it.

use itertools::iproduct;

use super::{
    AffineMap,
    trace::{AFFINE_WORDS, ONE},
};
use crate::{
    Border, Error, Result, Table,
    memory::{
        MAX_ELEMENTS,
        table::{Records, word},
    },
};

/// The limits that keep products of fixed-point numbers within 64 bits.
const MAX_FACTOR: f64 = 4096.0;
const MAX_OFFSET: f64 = (1 << 30) as f64;

/// One geometric step of a batch: for each position in its output, the position in its input.
#[derive(Clone, Debug)]
#[must_use]
pub struct Stage {
    pub(super) map: Map,
    pub(super) input: [usize; 3],
    pub(super) output: [usize; 3],
    pub(super) border: Option<Border>,
    fills: Vec<f64>,
    pub(super) margins: Vec<Margins>,
    pub(super) flat_axes: [bool; 3],
    pub(super) only_shifts: bool,
}

/// How many voxels a grid goes on for: before its start along z, y and x, and then after its end.
pub type Margins = [[u32; 3]; 2];

#[derive(Clone, Debug)]
pub(super) enum Map {
    Affine { sources: Vec<AffineMap>, is_exact: bool },
    Displacement { reaches: Vec<f64>, is_inverse: bool },
}

impl Stage {
    fn new(map: Map, input: [usize; 3], output: [usize; 3]) -> Self {
        Self {
            map,
            input,
            output,
            border: None,
            fills: Vec::new(),
            margins: Vec::new(),
            flat_axes: [false; 3],
            only_shifts: false,
        }
    }

    /// A stage whose output at `p` is each sample's input at `source.apply(p)`. The shapes are ZYX.
    pub fn affine(sources: Vec<AffineMap>, input: [usize; 3], output: [usize; 3]) -> Self {
        Self::new(Map::Affine { sources, is_exact: false }, input, output)
    }

    /// An affine stage whose maps take voxel centres to voxel centres, so that nothing is blended.
    pub fn exact(sources: Vec<AffineMap>, input: [usize; 3], output: [usize; 3]) -> Self {
        Self::new(Map::Affine { sources, is_exact: true }, input, output)
    }

    /// A stage whose output at `p` is each sample's input at `p + offset`. It costs less than an
    /// affine stage.
    pub fn shift(offsets: Vec<[f64; 3]>, input: [usize; 3], output: [usize; 3]) -> Self {
        let sources = offsets.into_iter().map(AffineMap::shift).collect();
        Self { only_shifts: true, ..Self::affine(sources, input, output) }
    }

    /// A stage whose output at `p` is the input at `p + gain · field(p)`. The field and its gain
    /// come from the device.
    ///
    /// No component goes beyond the sample's reach, and at a reach of 0 the field is not read.
    pub fn displacement(reaches: Vec<f64>, shape: [usize; 3]) -> Self {
        Self::new(Map::Displacement { reaches, is_inverse: false }, shape, shape)
    }

    /// Sets what lies beyond the input. With `None`, positions go on unchanged to the stage before.
    pub fn border(self, border: Option<Border>) -> Self {
        Self { border, ..self }
    }

    /// Sets each sample's value beyond a constant border. The default is 0.
    pub fn fills(self, fills: Vec<f64>) -> Self {
        Self { fills, ..self }
    }

    /// Moves each sample's border out by its margins. That is for
    /// [sampling](crate::sample::sample_routes) from a volume, which has voxels beyond the crop.
    pub fn margins(self, margins: Vec<Margins>) -> Self {
        Self { margins, ..self }
    }

    /// Marks the ZYX axes of an affine stage along which the input has only one voxel, so that
    /// every position is that voxel.
    pub fn flat(self, flat_axes: [bool; 3]) -> Self {
        Self { flat_axes, ..self }
    }

    /// This stage with the border and the fill values of `other`.
    pub fn edge_of(self, other: &Self) -> Self {
        self.border(other.border).fills(other.fills.clone())
    }

    /// The stage that undoes this one. A displacement must change by less than a voxel per voxel.
    pub fn inverse(&self) -> Self {
        let map = match self.map.clone() {
            Map::Affine { sources, is_exact } => Map::Affine {
                sources: sources.into_iter().map(AffineMap::inverse).collect(),
                is_exact,
            },
            Map::Displacement { reaches, is_inverse } => {
                Map::Displacement { reaches, is_inverse: !is_inverse }
            }
        };
        Self::new(map, self.output, self.input).border(self.border)
    }

    /// The ZYX shape of the stage's input.
    pub fn input(&self) -> [usize; 3] {
        self.input
    }

    /// The ZYX shape of the stage's output.
    pub fn output(&self) -> [usize; 3] {
        self.output
    }

    /// Whether the stage takes voxel centres to voxel centres.
    pub fn is_exact(&self) -> bool {
        matches!(self.map, Map::Affine { is_exact: true, .. })
    }

    /// Whether the stage only flips or swaps axes or shifts by whole voxels, and has no border.
    pub fn is_rearrangement(&self) -> bool {
        self.is_exact() && self.border.is_none()
    }

    /// Whether the stage blends across the seam of its input. In a route, only the first stage can.
    pub fn wraps(&self) -> bool {
        self.border == Some(Border::Wrap)
    }

    /// An affine map for `sample`, and how far the stage's positions may lie from that map's.
    ///
    /// # Panics
    ///
    /// If the stage has no such sample.
    pub fn bound(&self, sample: usize) -> (AffineMap, f64) {
        match &self.map {
            Map::Affine { sources, .. } => {
                let kept = AffineMap::scale(self.flat_axes.map(|is_flat| f64::from(!is_flat)));
                (
                    if self.flat_axes == [false; 3] {
                        sources[sample]
                    } else {
                        kept * sources[sample]
                    },
                    0.0,
                )
            }
            Map::Displacement { reaches, .. } => (AffineMap::IDENTITY, reaches[sample]),
        }
    }

    /// Whether all of the output is known to come from within the input.
    pub(super) fn stays_inside(&self) -> bool {
        let Map::Affine { sources, .. } = &self.map else { return false };
        let is_inside = |at: [f64; 3]| {
            at.into_iter().zip(self.input).all(|(at, length)| (0.0..length as f64).contains(&at))
        };
        let [z, y, x] = self.output.map(|length| [0.0, length as f64 - 1.0]);
        let mut corners = iproduct!(sources, z, y, x).map(|(it, z, y, x)| it.apply([z, y, x]));
        corners.all(is_inside)
    }

    /// A border divides by the length within it, which must not wrap around to 0.
    fn check_lengths(&self) -> Result<()> {
        let fits = |[before, after]: &Margins| {
            let margins = |axis: usize| before[axis] as usize + after[axis] as usize;
            (0..3).all(|axis| self.input[axis].saturating_add(margins(axis)) <= MAX_ELEMENTS)
        };
        if !self.margins.iter().chain([&Margins::default()]).all(fits) {
            return Err(Error::Limit(format!(
                "a stage's input of {:?}, with its margins, is past the limit of 2^31 voxels along an axis",
                self.input
            )));
        }
        Ok(())
    }

    pub(super) fn records(&self, table: &Table) -> Result<Records> {
        self.check_lengths()?;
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

fn fixed_point(map: AffineMap) -> Result<[u32; AFFINE_WORDS]> {
    let columns @ [z, y, x, origin] = map.columns();
    let is_within = |values: &[f64], limit| values.iter().all(|value| value.abs() <= limit);
    if !is_within([z, y, x].as_flattened(), MAX_FACTOR) || !is_within(&origin, MAX_OFFSET) {
        let reason = "they must be finite, and steps at most 4096 voxels";
        let error = Error::Frame { origin, axes: Box::new([z, y, x]), reason };
        return Err(error.limit_if_finite(columns.as_flattened()));
    }
    let fixed = columns.map(|column| column.map(|value| (value * ONE as f64).round() as i64));
    Ok(bytemuck::cast(fixed))
}
