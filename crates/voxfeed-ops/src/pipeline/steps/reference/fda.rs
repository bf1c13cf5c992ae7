use crate::pipeline::{
    custom::*,
    steps::shared::{
        fourier::{amplitude, cycles, image, per_voxel, spectrum},
        reference::reference_for,
        roles::IMAGES,
    },
};

step! {
    /// Fourier domain adaptation (Yang and Soatto, 2020): low frequencies take a reference's
    /// amplitudes, and keep their own phases.
    ///
    /// A frequency is low if along each axis of n voxels it has at most `fraction·n` cycles. One
    /// whose amplitude is under a millionth of the largest voxel has a phase of 0.
    pub struct Fda as "fda" {
        optional {
            /// An auxiliary array of the image's shape.
            reference: String = "reference",
            /// How far the low frequencies reach. At 0 only the mean changes, and at 0.5 all
            /// frequencies do.
            fraction: Parameter [0.0..=0.5] = 0.1,
            /// The reference's share of the low frequencies' amplitudes.
            blend: Parameter [0.0..=1.0] = 1.0,
        }
    }
}

impl Operation for Fda {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, IMAGES, None, |step, x| {
            let (x, reference) = (step.floats(x)?, reference_for(step, x, &self.reference)?);
            let (lengths, theirs) = (step.spec(x).lengths(), step.spec(reference).lengths());
            if lengths != theirs {
                let name = &self.reference;
                return Err(Error::Invalid(format!("`{name}` is {theirs:?}, not {lengths:?}")));
            }
            let is_low = |draw: &Self::Drawn, axis: usize, index| {
                f64::from(
                    cycles(lengths[axis], index) as f64 <= draw.fraction * lengths[axis] as f64,
                )
            };
            let (own, theirs) = (spectrum(step, x)?, spectrum(step, reference)?);
            let extremes = step.extremes(x)?;
            let [real, imaginary] = [0, 1].map(|part| {
                let numbers =
                    |draw: &Self::Drawn| [draw.blend, per_voxel(lengths), f64::from(part == 0)];
                let call = step.pointwise(self, draws, numbers).profiles(lengths, draws, is_low);
                call.statistics(extremes)
                    .field(own[1 - part])
                    .field(theirs[0])
                    .field(theirs[1])
                    .on(own[part])
            });
            image(step, [real?, imaginary?], x)
        })
    }
}

/// `x` is one part of the spectrum. The fields are its other part, and the reference's two.
#[cube]
impl Pointwise for Fda {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let scale = site.number(1usize);
        let own = amplitude(x * scale, site.field(0usize) * scale);
        let theirs = amplitude(site.field(1usize) * scale, site.field(2usize) * scale);
        let is_low = site.profile(0usize) * site.profile(1usize) * site.profile(2usize);
        // Below this the phase is that of rounding errors, as in the mean of a z-scored image.
        let noise = all(1e-6f32) * site.minimum().abs().max(site.maximum().abs());
        let direction = select_many(own.greater_than(&noise), x * scale / own, site.number(2usize));
        x * scale + is_low * site.number(0usize) * (theirs - own) * direction
    }
}
