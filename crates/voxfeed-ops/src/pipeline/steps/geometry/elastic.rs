use voxfeed_io::DataType;
use voxfeed_kernels::warp::{self, Deformation};

use crate::pipeline::{
    custom::*,
    steps::shared::checks::{MAX_VALUE, check_fill, is_set},
};

/// The largest displacement, in magnitudes. For normal knots that is 6.9 deviations of a component,
/// or 5.7 in 2D.
const REACH: f64 = 4.0;

step! {
    /// A smooth random warp that never folds: `out(p) = in(p + u(p))`.
    ///
    /// Each component of u is a cubic B-spline with a standard normal knot every `max(1, 2·sigma)`
    /// voxels, less its mean. It is scaled by `min(magnitude / rms length, 0.8 / L)`, where L is
    /// the largest, over components, of the sum over axes of the largest forward difference. No
    /// component goes beyond four magnitudes. Images and fields are trilinear.
    pub struct Elastic as "elastic" {
        required {
            /// Half the distance between knots, in voxels.
            sigma: PerAxis [0.0..=10_000.0],
            /// The root of the mean squared displacement, in voxels.
            magnitude: Parameter [0.0..=10_000.0],
        }
        optional {
            /// How the array is extended beyond its edge.
            border: Border = Border::Nearest,
            /// An image's value beyond a constant border. A label has its fill id, and other arrays
            /// have 0.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
            /// How labels and masks are resampled.
            labels: Labels = Labels::Nearest,
        }
    }
}

impl Operation for Elastic {
    fn check(&self) -> Result<(), String> {
        check_fill(self.border, &self.fill)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let grid = step.grid()?.with_data_type(DataType::F32);
        let deformation =
            |it: &Self::Drawn| Deformation::new(it.sigma.map(|it| 2.0 * it), it.magnitude);
        let spec = grid.with_channels(grid.rank());
        let (deformations, finest) = (each_drawn(draws, deformation), deformation(&self.least()));
        let spline =
            warp::ElasticField::new(step.table(), spec.axes, &step.keys(), &deformations, finest)?;
        let specs = [spec, spec.with_channels(1).statistics(1)];
        let [field, gain] =
            step.launch("field", &[], specs, move |client, _| Ok(spline.launch(client)?))?;

        // A field that does not fold, and whose mean is 0, stays within the longest axis.
        let longest = grid.lengths().into_iter().max().unwrap_or(0) as f64;
        let reaches = or_zero(draws, |draw| (REACH * draw.magnitude).min(longest));
        let stage = Stage::displacement(reaches, grid.lengths());
        let stage = stage.border(Some(self.border)).fills(or_zero(draws, |draw| draw.fill));
        let motion = Motion::displacement(stage, field, gain).labels(self.labels);
        step.warp(motion.keeps_border(is_set(&self.fill)))
    }
}
