//! Steps that change an image's spectrum.

use voxfeed_kernels::{combine::length, filter::Fourier};

use super::{IMAGES, adaptation::reference_for};
use crate::pipeline::custom::*;

/// The real and the imaginary part.
type Complex = [Node; 2];

fn transform(step: &mut Recorder, parts: Complex) -> Result<Complex> {
    let form = step.form(parts[0]);
    let fourier = Fourier::new(step.table(), form.lengths());
    step.launch("fourier", &parts, [form; 2], move |_, it| Ok(fourier.launch(&it[0], &it[1])?))
}

/// The mean goes around the transform, whose rounding would otherwise ripple a constant channel.
fn spectrum(step: &mut Recorder, x: Node) -> Result<Complex> {
    let (x, form) = (step.stand_in(x)?, step.form(x));
    let voxels = vec![Some(per_voxel(form.lengths()).recip()); form.samples()];
    let (summary, zeros) = (step.summary(x, Summary::default())?, step.zeros(form)?);
    let detail = step.pointwise(&LessLevel, &voxels, |&it| [it]).statistics(summary).on(x)?;
    let [real, imaginary] = transform(step, [detail, zeros])?;
    Ok([step.pointwise(&WithLevel, &voxels, |&it| [it]).statistics(summary).on(real)?, imaginary])
}

struct LessLevel;
/// Adds the level to a spectrum's first entry, times its number of voxels.
struct WithLevel;

/// The mean, which for a constant channel is just that constant.
#[cube]
fn level(site: &Site) -> Voxels {
    limit(site.mean(), site.minimum(), site.maximum())
}

#[cube]
impl Pointwise for LessLevel {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x - level(site)
    }
}

#[cube]
impl Pointwise for WithLevel {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let place = site.position(0usize) + site.position(1usize) + site.position(2usize);
        select_many(place.equal(&all(0.0f32)), x + level(site) * site.number(0usize), x)
    }
}

/// The real part of the inverse, times the number of voxels. It is missing where `source` is.
fn image(step: &mut Recorder, [real, imaginary]: Complex, source: Node) -> Result<Node> {
    let [_, image] = transform(step, [imaginary, real])?;
    step.restore_missing(image, source)
}

fn per_voxel(lengths: [usize; 3]) -> f64 {
    (lengths.iter().product::<usize>() as f64).recip()
}

/// The number of cycles along an axis that an index of its spectrum stands for.
fn cycles(length: usize, index: usize) -> usize {
    index.min(length - index)
}

step! {
    /// The ringing of a truncated spectrum: it removes all frequencies beyond a ball.
    ///
    /// A frequency stays if its length is at most `cutoff` half cycles per voxel.
    pub struct GibbsRinging as "gibbs_ringing" {
        required {
            /// At 1 the ball touches the highest frequency along each axis, and at √3 it holds all.
            cutoff: Parameter [0.0..=2.0],
        }
    }
}

impl Operation for GibbsRinging {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, IMAGES, None, |step, x| {
            let (x, lengths) = (step.floats(x)?, step.form(x).lengths());
            let squared = |_: &Self::Drawn, axis: usize, index| {
                (2.0 * cycles(lengths[axis], index) as f64 / lengths[axis] as f64).powi(2)
            };
            // The margin keeps a frequency on the ball's surface, however its squares are rounded.
            let numbers =
                |draw: &Self::Drawn| [draw.cutoff.powi(2) * (1.0 + 1e-6), per_voxel(lengths)];
            let [real, imaginary] = spectrum(step, x)?.map(|part| {
                step.pointwise(self, draws, numbers).profiles(lengths, draws, squared).on(part)
            });
            image(step, [real?, imaginary?], x)
        })
    }
}

#[cube]
impl Pointwise for GibbsRinging {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let squared = site.profile(0usize) + site.profile(1usize) + site.profile(2usize);
        select_many(
            squared.greater_than(&site.number(0usize)),
            all(0.0f32),
            x * site.number(1usize),
        )
    }
}

step! {
    /// Fourier domain adaptation (Yang and Soatto, 2020): low frequencies take a reference's
    /// amplitudes, and keep their own phases.
    ///
    /// A frequency is low if along each axis of n voxels it has at most `fraction·n` cycles. One whose
    /// amplitude is under a millionth of the largest voxel has a phase of 0.
    pub struct Fda as "fda" {
        optional {
            /// An auxiliary array of the image's shape.
            reference: String = "reference",
            /// At 0 only the mean changes, and at 0.5 all frequencies do.
            fraction: Parameter [0.0..=0.5] = 0.1,
            /// The reference's share of those amplitudes.
            blend: Parameter [0.0..=1.0] = 1.0,
        }
    }
}

impl Operation for Fda {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, IMAGES, None, |step, x| {
            let (x, reference) = (step.floats(x)?, reference_for(step, x, &self.reference)?);
            let (lengths, theirs) = (step.form(x).lengths(), step.form(reference).lengths());
            if lengths != theirs {
                let name = &self.reference;
                return Err(Error::Invalid(format!("`{name}` is {theirs:?}, not {lengths:?}")));
            }
            let is_low = |draw: &Self::Drawn, axis: usize, index| {
                f64::from(
                    cycles(lengths[axis], index) as f64 <= draw.fraction * lengths[axis] as f64,
                )
            };
            let (own, wanted) = (spectrum(step, x)?, spectrum(step, reference)?);
            let extremes = step.extremes(x)?;
            let [real, imaginary] = [0, 1].map(|part| {
                let numbers =
                    |draw: &Self::Drawn| [draw.blend, per_voxel(lengths), f64::from(part == 0)];
                let call = step.pointwise(self, draws, numbers).profiles(lengths, draws, is_low);
                call.statistics(extremes)
                    .field(own[1 - part])
                    .field(wanted[0])
                    .field(wanted[1])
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
        let wanted = amplitude(site.field(1usize) * scale, site.field(2usize) * scale);
        let is_low = site.profile(0usize) * site.profile(1usize) * site.profile(2usize);
        // Below this the phase is that of rounding errors, as in the mean of a z-scored image.
        let noise = all(1e-6f32) * site.minimum().abs().max(site.maximum().abs());
        let direction = select_many(own.greater_than(&noise), x * scale / own, site.number(2usize));
        x * scale + is_low * site.number(0usize) * (wanted - own) * direction
    }
}

#[cube]
pub(super) fn amplitude(real: Voxels, imaginary: Voxels) -> Voxels {
    let mut parts = Sequence::new();
    parts.push(real);
    parts.push(imaginary);
    length(&parts)
}
