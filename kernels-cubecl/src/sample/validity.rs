//! Which voxels of a volume may be read, and what stands for the others.

use cubecl::prelude::*;

use super::lattice::FRACTION_BITS;
use crate::{
    math::{missing::is_present, rounding::rounded},
    memory::table::{id_at, id_words},
};

// A tile's record of its validity, in 32-bit words. Voxels count from the first of its page table.
const FIRST: usize = 0;
const LAST: usize = 3;
const CLAMPS: usize = 6;
const HAS_NODATA: usize = 7;
const NODATA: usize = 8;
const BEYOND: usize = 10;
const MISSING: usize = 12;
const SCALE: usize = 14;
const OFFSET: usize = 16;
/// The five numbers of a [`Rescaling`] as `f64`, and then as `f32`.
const RESCALING: usize = 18;
const NARROW_RESCALING: usize = 28;
const RADII: usize = 33;
const SLABS: usize = 36;
/// Three factors and two limits, of two words each.
const SLAB_WORDS: usize = 10;

/// What a sampling launch checks of each voxel. Without checks it has no bounds logic at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Checks {
    /// Every voxel is taken as it is.
    None,
    /// Each voxel is checked against a box and a nodata.
    Box {
        /// Whether slabs bound the voxels too.
        has_slabs: bool,
        /// Whether the voxels are scaled.
        scales: bool,
        /// Whether the voxels are [rescaled](Rescaling).
        rescales: bool,
        /// Whether blends are made under a [`Tent`].
        has_tent: bool,
    },
}

impl Checks {
    /// The checks that `validity` needs.
    pub fn of(validity: Option<&Validity>) -> Self {
        validity.map_or(Self::None, |it| Self::Box {
            has_slabs: it.slabs.is_some(),
            scales: it.scaling.is_some(),
            rescales: it.rescaling.is_some(),
            has_tent: it.tent.is_some(),
        })
    }

    /// Whether the launch's blends leave out all that lies beyond a plain box, as those of a case
    /// with a spacing or a normalisation do.
    pub(super) fn blends_within_box(self) -> bool {
        matches!(self, Self::Box { has_slabs: false, has_tent, rescales, .. } if has_tent || rescales)
    }

    pub(super) fn words(self) -> usize {
        match self {
            Self::None => 0,
            Self::Box { has_slabs, .. } => SLABS + usize::from(has_slabs) * 3 * SLAB_WORDS,
        }
    }
}

/// The voxels between two parallel planes: those whose ZYX index has `normal · index` within
/// `limits`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formula explains the fields")]
pub struct Slab {
    pub normal: [f64; 3],
    pub limits: [f64; 2],
}

/// Normalises each stored number as it is read: `clamp((stored − centre) × gain)`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formula explains the fields")]
pub struct Rescaling {
    pub centre: f64,
    pub gain: f64,
    /// The least and the greatest result.
    pub limits: [f64; 2],
    /// A stored number that gives 0 instead.
    pub background: Option<f64>,
}

/// A filter that keeps a blend from aliasing: a tent along each ZYX axis of the volume.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tent([f32; 3]);

impl Tent {
    const MAX_RADIUS: f64 = (1 << 20) as f64;

    /// The tent for positions that lie `steps` voxels apart along each axis. It is `None` if plain
    /// interpolation serves, as no step is noticeably longer than a voxel.
    pub fn for_steps(steps: [f64; 3]) -> Option<Self> {
        let radius =
            |step: f64| if step > 1.0001 { step.min(Self::MAX_RADIUS) as f32 } else { 1.0 };
        Some(Self(steps.map(radius))).filter(|tent| tent.0 != [1.0; 3])
    }

    /// How many voxels further than linear interpolation `tent` reads, to each side.
    pub fn margin(tent: Option<Self>) -> [i64; 3] {
        tent.map_or([0; 3], |tent| tent.0.map(|radius| radius.ceil() as i64 - 1))
    }
}

/// Which voxels of a volume may be read. Values are an integer's bits, or those of an `f64`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Validity {
    /// The first and the last ZYX voxel of the box that may be read.
    pub bounds: [[i64; 3]; 2],
    /// Slabs in each of which a voxel must also lie to be read.
    pub slabs: Option<[Slab; 3]>,
    /// Whether a blend leaves out what lies beyond the box, or else blends `beyond` in.
    pub clamps: bool,
    /// The stored value that marks a missing voxel.
    pub nodata: Option<i64>,
    /// The scale and the offset that turn any other stored value into the output's.
    pub scaling: Option<[f64; 2]>,
    /// What turns any other stored value into the output's, in place of a scaling.
    pub rescaling: Option<Rescaling>,
    /// The filter of a lattice's or a route's blends. It always leaves out what lies beyond the box.
    pub tent: Option<Tent>,
    /// What the output has beyond the box.
    pub beyond: i64,
    /// What the output has for a missing voxel, and for a hole in a surface.
    pub missing: i64,
}

impl Validity {
    /// The words that a kernel reads, for a page table whose first voxel is `origin`.
    pub(super) fn record(&self, origin: [i64; 3]) -> Vec<u32> {
        let relative = |voxel: [i64; 3]| {
            [0, 1, 2]
                .map(|dim| voxel[dim].saturating_sub(origin[dim]).clamp(-1, i32::MAX.into()) as u32)
        };
        let mut words = self.bounds.map(relative).concat();
        words.extend([self.clamps, self.nodata.is_some()].map(u32::from));
        let mut values = vec![self.nodata.unwrap_or(0), self.beyond, self.missing];
        values.extend(self.scaling.unwrap_or([1.0, 0.0]).map(|it| it.to_bits().cast_signed()));
        let rescaling = self.rescaling.map_or([0.0; 5], |it| {
            [it.centre, it.gain, it.limits[0], it.limits[1], it.background.unwrap_or(f64::NAN)]
        });
        values.extend(rescaling.map(|it| it.to_bits().cast_signed()));
        words.extend(values.drain(..).flat_map(id_words));
        words.extend(rescaling.map(|it| (it as f32).to_bits()));
        words.extend(self.tent.map_or([1.0; 3], |tent| tent.0).map(f32::to_bits));
        for Slab { normal, limits } in self.slabs.into_iter().flatten() {
            // In fixed point, the test does not depend on where a table starts.
            let fixed = |value: f64| (value * (1u64 << (FRACTION_BITS - 2)) as f64).round() as i64;
            let normal = normal.map(fixed);
            let start =
                (0..3).map(|dim| normal[dim].wrapping_mul(origin[dim])).fold(0, i64::wrapping_add);
            values.extend(
                normal.into_iter().chain(limits.map(|limit| fixed(limit).wrapping_sub(start))),
            );
        }
        words.extend(values.into_iter().flat_map(id_words));
        words
    }
}

/// The device's side of a [`Validity`]: where its record lies among a launch's words.
#[derive(CubeType)]
pub(super) struct Rules {
    pub record: usize,
    #[cube(comptime)]
    pub checks: Checks,
    #[cube(comptime)]
    pub reads_floats: bool,
    #[cube(comptime)]
    pub reads_wide: bool,
    #[cube(comptime)]
    pub writes_floats: bool,
}

#[cube]
fn value_at<T: Numeric>(words: &[u32], at: usize, #[comptime] is_float: bool) -> T {
    let bits = id_at(words, at);
    if is_float { rounded::<f64, T>(f64::reinterpret(bits)) } else { T::cast_from(bits) }
}

/// Applies the five `numbers` of a [`Rescaling`]. A missing voxel stays missing.
#[cube]
fn rescale<F: Float>(stored: F, numbers: &Sequence<F>) -> F {
    let value =
        ((stored - numbers[0usize]) * numbers[1usize]).clamp(numbers[2usize], numbers[3usize]);
    let value = select(stored == numbers[4usize], F::new(0.0f32), value);
    select(is_present::<F>(stored), value, stored)
}

#[cube]
impl Rules {
    pub fn allow(&self, words: &[u32], z: u32, y: u32, x: u32) -> bool {
        self.has_index(words, z, 0usize)
            && self.has_index(words, y, 1usize)
            && self.has_index(words, x, 2usize)
            && self.is_in_slabs(words, z, y, x)
    }

    /// Whether `index` lies within the box along `axis`.
    pub fn has_index(&self, words: &[u32], index: u32, #[comptime] axis: usize) -> bool {
        let (first, last) = self.bounds(words, axis);
        i32::reinterpret(index) >= first && i32::reinterpret(index) <= last
    }

    /// The first and the last voxel of the box along `axis`.
    pub fn bounds(&self, words: &[u32], #[comptime] axis: usize) -> (i32, i32) {
        (
            i32::reinterpret(words[self.record + comptime!(FIRST + axis)]),
            i32::reinterpret(words[self.record + comptime!(LAST + axis)]),
        )
    }

    pub fn radius(&self, words: &[u32], #[comptime] axis: usize) -> f32 {
        f32::reinterpret(words[self.record + comptime!(RADII + axis)])
    }

    pub fn is_in_slabs(&self, words: &[u32], z: u32, y: u32, x: u32) -> bool {
        let mut voxel = Sequence::<i32>::new();
        voxel.push(i32::reinterpret(z));
        voxel.push(i32::reinterpret(y));
        voxel.push(i32::reinterpret(x));
        let mut is_inside = true;
        if comptime!(matches!(self.checks, Checks::Box { has_slabs: true, .. })) {
            #[unroll]
            for slab in 0..3usize {
                let at = self.record + comptime!(SLABS + slab * SLAB_WORDS);
                let along = id_at(words, at) * voxel[0usize] as i64
                    + id_at(words, at + 2) * voxel[1usize] as i64
                    + id_at(words, at + 4) * voxel[2usize] as i64;
                is_inside =
                    is_inside && along >= id_at(words, at + 6) && along <= id_at(words, at + 8);
            }
        }
        is_inside
    }

    pub fn clamps(&self, words: &[u32]) -> bool {
        words[self.record + CLAMPS] != 0
    }

    pub fn beyond<Out: Numeric>(&self, words: &[u32]) -> Out {
        value_at::<Out>(words, self.record + BEYOND, self.writes_floats)
    }

    pub fn missing<Out: Numeric>(&self, words: &[u32]) -> Out {
        value_at::<Out>(words, self.record + MISSING, self.writes_floats)
    }

    /// What the output has for a stored `voxel` that may be read.
    pub fn convert<Stored: Numeric, Out: Numeric>(&self, words: &[u32], voxel: Stored) -> Out {
        let nodata = value_at::<Stored>(words, self.record + NODATA, self.reads_floats);
        let is_missing = words[self.record + HAS_NODATA] != 0 && voxel == nodata;
        let rescales = comptime!(matches!(self.checks, Checks::Box { rescales: true, .. }));
        let value = if comptime!(rescales && self.reads_wide) {
            let mut numbers = Sequence::<f64>::new();
            #[unroll]
            for number in 0..5usize {
                let at = self.record + comptime!(RESCALING + 2 * number);
                numbers.push(value_at::<f64>(words, at, true));
            }
            rounded::<f64, Out>(rescale::<f64>(f64::cast_from(voxel), &numbers))
        } else if rescales {
            let mut numbers = Sequence::<f32>::new();
            #[unroll]
            for number in 0..5usize {
                let at = self.record + comptime!(NARROW_RESCALING + number);
                numbers.push(f32::reinterpret(words[at]));
            }
            rounded::<f32, Out>(rescale::<f32>(f32::cast_from(voxel), &numbers))
        } else if comptime!(matches!(self.checks, Checks::Box { scales: true, .. })) {
            let scale = value_at::<f64>(words, self.record + SCALE, true);
            let offset = value_at::<f64>(words, self.record + OFFSET, true);
            rounded::<f64, Out>(f64::cast_from(voxel) * scale + offset)
        } else {
            rounded::<Stored, Out>(voxel)
        };
        select(is_missing, self.missing::<Out>(words), value)
    }
}
