//! The Gaussian window of the local steps: a product of three profiles, rescaled to [0, 1].
//!
//! A profile holds each voxel's *deficit* below the peak. Under a wide window all heights are
//! close to the peak, and only their deficits keep enough digits in `f32`.

use std::{array::from_fn, f64::consts::SQRT_2, rc::Rc};

use itertools::Itertools;

use crate::pipeline::custom::*;

pub const MIN_SCALE: f64 = 0.1;
pub const MAX_SCALE: f64 = 10_000.0;
/// Heights that differ by less than this are equal but for rounding.
const FLAT: f64 = 1e-12;
/// Beyond this many deviations lies less than 10⁻³² of the mass.
const TAIL: f64 = 12.0;

#[derive(PartialEq)]
pub struct GaussianWindow {
    deficits: [Vec<f64>; 3],
    /// The largest deficit of the three profiles' product.
    depth: f64,
    /// One over the depth. A flat window has 0, and so has no effect.
    gain: f64,
    /// The sum of all weights.
    pub total: f64,
    /// The mean of all weights.
    pub mean: f64,
}

/// A sample's window, and the step's own number for it.
pub type Windowed = Option<(Rc<GaussianWindow>, f64)>;

impl GaussianWindow {
    /// Each sample's window. `shape` gives a draw's scale, centre and number, and equal neighbours
    /// share a window.
    pub fn each<D>(
        lengths: [usize; 3],
        draws: &[Option<D>],
        shape: impl Fn(&D) -> ([f64; 3], [f64; 3], f64),
    ) -> Vec<Windowed> {
        let mut latest = None;
        each_drawn(draws, |draw| {
            let (scale, centre, number) = shape(draw);
            latest.take_if(|(key, _)| *key != (scale, centre));
            let make = || ((scale, centre), Rc::new(Self::new(lengths, scale, centre)));
            (Rc::clone(&latest.get_or_insert_with(make).1), number)
        })
    }

    fn new(lengths: [usize; 3], scale: [f64; 3], centre: [f64; 3]) -> Self {
        let axes: [_; 3] = from_fn(|axis| (lengths[axis], scale[axis], centre[axis]));
        // The error function is most of a batch's planning, so equal axes share its values.
        let mut latest = None;
        let heights = axes.map(|axis @ (length, scale, centre)| {
            latest.take_if(|(key, _)| *key != axis);
            latest.get_or_insert_with(|| (axis, heights(length, scale, centre))).1.clone()
        });
        let product = |of: fn(&Vec<f64>) -> f64| heights.iter().map(of).product::<f64>();
        let depth = 1.0 - product(|heights| heights.iter().copied().fold(1.0, f64::min));
        let gain = if depth > FLAT { depth.recip() } else { 0.0 };
        let total =
            gain * (product(|it| it.iter().sum()) - (1.0 - depth) * product(|it| it.len() as f64));
        let deficits = heights.map(|heights| heights.iter().map(|height| 1.0 - height).collect());
        let mean = total / lengths.iter().product::<usize>().max(1) as f64;
        Self { deficits, depth, gain, total, mean }
    }

    /// A call whose function may use [`weight`], [`mean_weight`] and [`amount`].
    pub fn call<'a>(
        step: &'a mut Recorder,
        function: &impl Pointwise,
        lengths: [usize; 3],
        windows: &[Windowed],
    ) -> Mapping<'a> {
        step.pointwise(function, windows, |(it, amount)| [it.depth, it.gain, *amount, it.mean])
            .profiles(lengths, windows, |(window, _), axis, index| window.deficits[axis][index])
    }
}

/// The normal distribution's mass in each voxel, relative to the largest.
fn heights(length: usize, scale: f64, centre: f64) -> Vec<f64> {
    let edge = |index: usize| (index as f64 - 0.5 - centre * length as f64) / scale;
    let twice_below = |edge: f64| {
        if edge.abs() < TAIL { libm::erfc(-edge / SQRT_2) } else { 1.0 + edge.signum() }
    };
    let cumulative = (0..=length).map(edge).map(twice_below);
    let masses = cumulative.tuple_windows().map(|(low, high)| high - low).collect_vec();
    let peak = masses.iter().copied().fold(0.0, f64::max);
    masses.into_iter().map(|mass| mass / peak).collect()
}

/// The window at this site.
#[cube]
pub fn weight(site: &Site) -> Voxels {
    let deficit =
        combine(combine(site.profile(0usize), site.profile(1usize)), site.profile(2usize));
    (site.number(0usize) - deficit) * site.number(1usize)
}

#[cube]
pub fn mean_weight(site: &Site) -> Voxels {
    site.number(3usize)
}

/// The step's own number.
#[cube]
pub fn amount(site: &Site) -> Voxels {
    site.number(2usize)
}

/// `x − mean`, or 0 if only the mean's rounding parts them. A window would shape that error into a
/// bump.
#[cube]
pub fn deviation(x: Voxels, mean: Voxels) -> Voxels {
    let is_rounding = (x - mean).abs().less_than(&(mean.abs() * all(2e-6f32)));
    select_many(is_rounding, all(0.0f32), x - mean)
}

/// `1 − (1 − a)(1 − b)`, which is exactly 1 if either is.
#[cube]
fn combine(a: Voxels, b: Voxels) -> Voxels {
    let is_greater = a.greater_than(&b);
    let larger = select_many(is_greater, a, b);
    larger + select_many(is_greater, b, a) * (all(1.0f32) - larger)
}
