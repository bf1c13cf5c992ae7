use rand::RngExt;
use voxfeed_kernels::combine::Formula;

use crate::pipeline::{custom::*, steps::shared::separable::Filters};

/// A bump's y and x, one over its width, and its height.
const BUMP_LEN: usize = 4;

step! {
    /// Adds Gaussian bumps to a surface, along its normals.
    ///
    /// The surface is a 2D scalar field whose three channels are the ZYX place of each of its
    /// points. Each bump has a uniformly drawn centre on the grid, and a height from
    /// `U(−amplitude, amplitude)`. Normals come from central differences. A hole is NaN, and the
    /// points beside it stay.
    pub struct SurfacePerturb as "surface_perturb" {
        required {
            /// How many bumps a sample gets.
            blobs: Count [0.0..=32.0],
            /// The greatest height, in the surface's units.
            amplitude: Parameter [0.0..=1e4],
        }
        optional {
            /// A bump's standard deviation, in points of the grid.
            sigma: Parameter [0.1..=1e4] = 8.0,
        }
    }
}

impl Operation for SurfacePerturb {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let most = self.greatest().blobs.max(1) as usize;
        let bumps = step.draw_more(draws, |draw, rng| {
            let bump = |[y, x, height]: [f64; 3]| {
                [y, x, draw.sigma.recip(), draw.amplitude * (2.0 * height - 1.0)]
            };
            Vec::from_iter(rng.random_iter().take(draw.blobs as usize).map(bump))
        });
        let nothing = Filters::new(self, draws, Border::Nearest, |_| [(); 3].map(|()| vec![1.0]));
        step.each(&[Role::ScalarField], |step, x, role| {
            let spec @ ImageSpec { axes: [_, channels, _, height, width], .. } = step.spec(x);
            if (spec.rank(), channels) != (2, 3) {
                let shape = &spec.shape()[1..];
                return Err(Error::Invalid(format!("a surface is [3, Y, X], not {shape:?}")));
            }
            let difference = |_: &_, along| {
                [0, 1, 2].map(|axis| if axis == along { vec![-1.0, 0.0, 1.0] } else { vec![1.0] })
            };
            let tangents = step.minding_missing(|step| nothing.along_each(step, x, difference))?;
            let normals = step.combine(Formula::Normal, &tangents).group(3).floats()?;
            let bumps = step.constants(spec, most * BUMP_LEN, |sample, _| {
                bumps[sample].iter().flatten().flat_map(|&[y, x, sharpness, size]| {
                    [y * (height as f64 - 1.0), x * (width as f64 - 1.0), sharpness, size]
                })
            })?;
            Ok((
                step.pointwise(self, draws, |_| [1.0]).statistics(bumps).field(normals).on(x)?,
                role,
            ))
        })
    }
}

#[cube]
impl Pointwise for SurfacePerturb {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let statistics = site.statistic_count();
        let mut height = all(0.0f32);
        #[unroll]
        for bump in 0..comptime!(statistics / BUMP_LEN) {
            let first = comptime!(bump * BUMP_LEN);
            let sharpness = site.statistic(comptime!(first + 2));
            let down = (site.position(1usize) - site.statistic(first)) * sharpness;
            let along = (site.position(2usize) - site.statistic(comptime!(first + 1))) * sharpness;
            let exponent = (all(-0.5f32) * (down * down + along * along)).max(all(-40.0f32));
            height += site.statistic(comptime!(first + 3)) * exponent.exp();
        }
        let normal = site.field(0usize);
        // This is false for NaN.
        select_many(normal.abs().less_than(&all(2.0f32)), x + height * normal, x)
    }
}
