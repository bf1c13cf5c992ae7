use std::array::from_fn;

use voxfeed_kernels::{combine::Formula, filter::Recurrence};

use crate::pipeline::{
    custom::*,
    steps::shared::{
        gaussian::{Gaussian, MAX_SIGMA},
        rescale::share,
        roles::IMAGES,
        separable::Filters,
    },
};

step! {
    /// Squeezes the dark gaps between bright sheets: `out(p) = in(p + u(p))`, along one axis.
    ///
    /// The darkness is 1 less the image's `gaussian_blur` of `sigma`, summed over its channels and
    /// rescaled to [0, 1]. It is blurred across the axis by `smoothing`, and u is `strength` times
    /// its running sum along the axis. The border is `nearest`.
    pub struct SheetCompression as "sheet_compression" {
        required {
            /// What a wholly dark voxel adds to u, in voxels.
            strength: Parameter [0.0..=0.8],
        }
        optional {
            /// The standard deviation of the image's blur, in voxels.
            sigma: Parameter [0.0..=MAX_SIGMA] = 1.0,
            /// The standard deviation of the blur across the axis, in voxels. It keeps neighbouring
            /// lines together.
            smoothing: Parameter [0.0..=MAX_SIGMA] = 2.0,
            /// The axis to work along. By default it is the first spatial one.
            axis: Option<Axis> = None,
            /// The array that has the sheets. Without a name, the first image.
            image: String = "",
            /// How labels and masks are resampled.
            labels: Labels = Labels::Nearest,
        }
    }
}

impl Operation for SheetCompression {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let (image, grid) = (step.guide(&self.image, IMAGES)?, step.grid()?);
        let (lengths, own) = (grid.lengths(), step.spec(image).lengths());
        if own != lengths {
            return Err(Error::Invalid(format!(
                "the image is {own:?}, but another array is {lengths:?}"
            )));
        }
        let along = Axis::or_first(self.axis, grid.rank())?;
        let blur = |sigma: &dyn Fn(&Self::Drawn, usize) -> f64| {
            Filters::new(self, draws, Border::Reflect, |it| {
                Gaussian::new(from_fn(|axis| sigma(it, axis)), 4.0)
            })
        };
        let grey = step.sum_channels(image).and_then(|grey| step.stand_in(grey))?;
        let grey = blur(&|draw, _| draw.sigma).on(step, grey)?;
        let extremes = step.extremes(grey)?;
        let darkness = step.pointwise(self, draws, |_| [1.0]).statistics(extremes).on(grey)?;
        let darkness =
            blur(&|draw, axis| f64::from(axis != along) * draw.smoothing).on(step, darkness)?;
        let sums = Recurrence::new(step.table(), lengths, along, draws, |_| (1.0, 1.0, [0; 3]));
        let sums = step.filter("recurrence", darkness, move |x| sums.launch(x))?;

        let zeros = step.zeros(step.spec(sums))?;
        let components = (3 - grid.rank()..3).map(|axis| if axis == along { sums } else { zeros });
        let field = step.combine(Formula::Stack, &Vec::from_iter(components)).floats()?;
        let strengths = or_zero(draws, |draw| draw.strength);
        let gain = step.constants(grid.with_channels(1), 1, |sample, _| [strengths[sample]])?;
        let reaches = or_zero(draws, |draw| draw.strength * lengths[along] as f64);
        let stage = Stage::displacement(reaches, lengths).border(Some(Border::Nearest));
        step.warp(Motion::displacement(stage, field, gain).labels(self.labels))
    }
}

#[cube]
impl Pointwise for SheetCompression {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        all(1.0f32) - share(x, site.minimum(), site.maximum())
    }
}
