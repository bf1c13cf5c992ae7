//! Each step in plain `f64`, written from its definition.

use std::{array::from_fn, f64::consts::SQRT_2};

use itertools::Itertools;
use voxfeed::pipeline::Border;

use crate::reference::{indices, normal, trilinear};

/// One channel. In 2D it has one slice.
#[derive(Clone, Debug)]
pub struct Cube {
    pub lengths: [usize; 3],
    pub rank: usize,
    pub voxels: Vec<f64>,
}

impl Cube {
    pub fn split(shape: &[usize], voxels: &[f32]) -> Vec<Self> {
        let (rank, mut lengths) = (shape.len() - 2, [1; 3]);
        lengths[3 - rank..].copy_from_slice(&shape[2..]);
        let channels = voxels.chunks(lengths.iter().product::<usize>().max(1));
        channels
            .map(|it| Self { lengths, rank, voxels: it.iter().map(|&x| x.into()).collect() })
            .collect()
    }

    pub fn with(&self, voxel: impl Fn([i64; 3]) -> f64) -> Self {
        let voxels = indices(self.lengths).map(|index| voxel(index.map(|at| at as i64)));
        Self { voxels: voxels.collect(), ..*self }
    }

    pub fn map(&self, value: impl Fn(f64) -> f64) -> Self {
        Self { voxels: self.voxels.iter().map(|&x| value(x)).collect(), ..*self }
    }

    pub fn at(&self, index: [i64; 3]) -> f64 {
        self.beyond(index, Border::Constant, f64::NAN)
    }

    /// Walks back and forth until the index lies inside.
    pub fn beyond(&self, index: [i64; 3], border: Border, fill: f64) -> f64 {
        let mut at = 0;
        for (mut index, length) in index.into_iter().zip(self.lengths.map(|it| it as i64)) {
            while !(0..length).contains(&index) {
                index = match (border, index < 0) {
                    (Border::Constant, _) => return fill,
                    (Border::Wrap, _) => index.rem_euclid(length),
                    (Border::Reflect, true) => -1 - index,
                    (Border::Reflect, false) => 2 * length - 1 - index,
                    (Border::Mirror, true) if length > 1 => -index,
                    (Border::Mirror, false) if length > 1 => 2 * length - 2 - index,
                    _ => index.clamp(0, length - 1),
                };
            }
            at = at * length + index;
        }
        self.voxels[at as usize]
    }

    pub fn mean(&self) -> f64 {
        self.voxels.iter().sum::<f64>() / self.voxels.len() as f64
    }

    pub fn std(&self) -> f64 {
        let mean = self.mean();
        self.map(|x| (x - mean).powi(2)).mean().sqrt()
    }

    pub fn quantile(&self, fraction: f64) -> f64 {
        let sorted = self.voxels.iter().copied().sorted_by(f64::total_cmp).collect_vec();
        let place = fraction * (sorted.len() - 1) as f64;
        let (low, high) = (sorted[place as usize], sorted[place.ceil() as usize]);
        low + place.fract() * (high - low)
    }

    pub fn rescaled(&self, centre: f64, divisor: f64) -> Self {
        self.map(|x| if divisor == 0.0 { 0.0 } else { (x - centre) / divisor })
    }

    pub fn min_max(&self) -> Self {
        self.rescaled(self.quantile(0.0), self.quantile(1.0) - self.quantile(0.0))
    }

    pub fn contrast(&self, factor: f64) -> Self {
        let (mean, low, high) = (self.mean(), self.quantile(0.0), self.quantile(1.0));
        self.map(|x| (mean + factor * (x - mean)).clamp(low, high))
    }

    pub fn gamma(&self, gamma: f64) -> Self {
        let (low, range) = (self.quantile(0.0), self.quantile(1.0) - self.quantile(0.0));
        self.map(|x| low + range * ((x - low) / range.max(1e-7)).powf(gamma))
    }

    fn axes(&self) -> impl Iterator<Item = usize> + use<> {
        3 - self.rank..3
    }

    pub fn blur(&self, sigma: [f64; 3], truncate: f64, border: Border) -> Self {
        self.axes().filter(|&axis| sigma[axis] > 0.0).fold(self.clone(), |cube, axis| {
            let radius = (truncate * sigma[axis] + 0.5) as i64;
            let height =
                |offset: i64| (offset, (-0.5 * (offset as f64 / sigma[axis]).powi(2)).exp());
            let taps = (-radius..=radius).map(height).collect_vec();
            let sum: f64 = taps.iter().map(|tap| tap.1).sum();
            cube.with(|index| {
                let voxel = |offset| cube.beyond(moved(index, axis, offset), border, 0.0);
                taps.iter().map(|&(offset, tap)| tap * voxel(offset) / sum).sum()
            })
        })
    }

    pub fn median(&self, mut size: [usize; 3], border: Border) -> Self {
        size[..3 - self.rank].fill(1);
        self.with(|index| {
            let neighbour = |offset: [usize; 3]| {
                let at = from_fn(|axis| index[axis] + offset[axis] as i64 - size[axis] as i64 / 2);
                self.beyond(at, border, 0.0)
            };
            let window = indices(size).map(neighbour).sorted_by(f64::total_cmp).collect_vec();
            window[window.len() / 2]
        })
    }

    pub fn sharpen(&self, strength: f64) -> Self {
        self.with(|index| {
            let face = |(axis, side)| self.beyond(moved(index, axis, side), Border::Nearest, 0.0);
            let faces: f64 = self.axes().cartesian_product([-1, 1]).map(face).sum();
            self.at(index) + strength * (2.0 * self.rank as f64 * self.at(index) - faces)
        })
    }

    pub fn window(&self, scale: f64, centre: f64) -> Self {
        let cumulative = |x: f64| 0.5 + 0.5 * libm::erf(x / scale / SQRT_2);
        let mass = |axis: usize, index: i64| {
            let offset = index as f64 - centre * self.lengths[axis] as f64;
            cumulative(offset + 0.5) - cumulative(offset - 0.5)
        };
        self.with(|index| self.axes().map(|axis| mass(axis, index[axis])).product()).min_max()
    }

    pub fn local_contrast(&self, scale: f64, centre: f64, factor: f64) -> Self {
        let (w, count) = (self.window(scale, centre), self.voxels.len() as f64);
        let mean = count * self.with(|i| w.at(i) * self.at(i)).mean() / (count * w.mean() + 1e-8);
        self.with(|i| {
            (1.0 - w.at(i)) * self.at(i) + w.at(i) * (mean + factor * (self.at(i) - mean))
        })
    }

    pub fn local_smoothing(&self, scale: f64, centre: f64, strength: f64, sigma: f64) -> Self {
        let (w, blurred) =
            (self.window(scale, centre), self.blur([sigma; 3], 4.0, Border::Reflect));
        self.with(|i| (1.0 - strength * w.at(i)) * self.at(i) + strength * w.at(i) * blurred.at(i))
    }

    pub fn low_resolution(&self, scale: f64) -> Self {
        let n = self.lengths.map(|length| length as i64);
        let m = n.map(|n| ((scale * n as f64).round_ties_even() as i64).max(1));
        let cell = |j: [i64; 3]| {
            self.at(from_fn(|axis| (2 * j[axis].min(m[axis] - 1) + 1) * n[axis] / (2 * m[axis])))
        };
        let place = |axis: usize, i: i64| {
            ((i as f64 + 0.5) * m[axis] as f64 / n[axis] as f64 - 0.5)
                .clamp(0.0, m[axis] as f64 - 1.0)
        };
        self.with(|index| trilinear(from_fn(|axis| place(axis, index[axis])), cell))
    }

    pub fn flip_x(&self) -> Self {
        self.with(|[z, y, x]| self.at([z, y, self.lengths[2] as i64 - 1 - x]))
    }

    pub fn warp(&self, border: Border, fill: f64, source: impl Fn([i64; 3]) -> [f64; 3]) -> Self {
        self.with(|index| trilinear(source(index), |at| self.beyond(at, border, fill)))
    }

    /// Where `elastic` takes each voxel from.
    pub fn elastic(
        &self,
        sigma: f64,
        magnitude: f64,
        key: u64,
    ) -> impl Fn([i64; 3]) -> [f64; 3] + use<> {
        let spacing = (2.0 * sigma).max(1.0);
        let knots = self.lengths.map(|length| ((length - 1) as f64 / spacing) as usize + 4);
        let count: usize = knots.iter().product();
        let values = (0..self.rank * count).map(|knot| normal(knot as u32, key)).collect_vec();
        let basis = |t: f64| {
            ((2.0 - t.abs()).max(0.0).powi(3) - 4.0 * (1.0 - t.abs()).max(0.0).powi(3)) / 6.0
        };
        let component = |values: &[f64]| {
            let spline = self.with(|index| {
                let place = index.map(|at| at as f64 / spacing);
                let term = |offset: [usize; 3]| {
                    let [z, y, x] = from_fn(|axis| place[axis] as usize + offset[axis]);
                    let weight = |(place, knot): (&f64, usize)| basis(place + 1.0 - knot as f64);
                    values[(z * knots[1] + y) * knots[2] + x]
                        * place.iter().zip([z, y, x]).map(weight).product::<f64>()
                };
                indices([4; 3]).map(term).sum()
            });
            spline.rescaled(spline.mean(), 1.0)
        };
        let mut field = values.chunks(count).map(component).collect_vec();
        let slope = |u: &Self, axis| {
            u.with(|i| (u.beyond(moved(i, axis, 1), Border::Nearest, 0.0) - u.at(i)).abs())
                .quantile(1.0)
        };
        let steepest =
            field.iter().map(|u| (0..3).map(|axis| slope(u, axis)).sum()).fold(0.0, f64::max);
        let rms = field.iter().map(|u| u.map(|x| x * x).mean()).sum::<f64>().sqrt();
        let gain = if rms > 0.0 { (magnitude / rms).min(0.8 / steepest) } else { 0.0 };
        field.splice(..0, (self.rank == 2).then(|| self.map(|_| 0.0)));
        move |index| from_fn(|axis| index[axis] as f64 + gain * field[axis].at(index))
    }

    pub fn heavy(&self, key: u64) -> Self {
        let warped = self.min_max().warp(Border::Nearest, 0.0, self.elastic(12.0, 2.0, key));
        let blurred =
            warped.median([3; 3], Border::Reflect).flip_x().blur([0.7; 3], 3.0, Border::Mirror);
        let toned = blurred.map(|x| x * 1.1 + 0.03).contrast(1.15).gamma(0.9);
        let local = toned.local_contrast(12.0, 0.5, 1.1).local_smoothing(12.0, 0.5, 0.3, 1.0);
        local.sharpen(0.1).low_resolution(0.85)
    }
}

fn moved(mut index: [i64; 3], axis: usize, offset: i64) -> [i64; 3] {
    index[axis] += offset;
    index
}

#[test]
fn the_reference_agrees_with_cases_worked_by_hand() {
    let row = Cube::split(&[1, 1, 1, 4], &[1.0, 9.0, 2.0, 4.0]).remove(0);
    let outside = |border| [-2, -1, 4, 5].map(|x| row.beyond([0, 0, x], border, 7.0));
    assert_eq!(outside(Border::Reflect), [9.0, 1.0, 4.0, 2.0]);
    assert_eq!(outside(Border::Mirror), [2.0, 9.0, 2.0, 9.0]);
    assert_eq!(outside(Border::Wrap), [2.0, 4.0, 1.0, 9.0]);
    assert_eq!(row.quantile(0.5), 3.0);
    assert_eq!(row.median([3; 3], Border::Reflect).voxels, [1.0, 2.0, 4.0, 4.0]);
    assert_eq!(row.sharpen(1.0).voxels, [-7.0, 24.0, -7.0, 6.0]);
    assert_eq!(row.low_resolution(0.5).voxels, [9.0, 7.75, 5.25, 4.0]);
}
