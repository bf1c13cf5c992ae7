//! To an image's spectrum, and back.

use voxfeed_kernels::{combine::length, filter::Fourier};

use crate::pipeline::custom::*;

/// The real and the imaginary part.
pub type Complex = [Node; 2];

fn transform(step: &mut Recorder, parts: Complex) -> Result<Complex> {
    let spec = step.spec(parts[0]);
    let fourier = Fourier::new(step.table(), spec.lengths());
    step.launch("fourier", &parts, [spec; 2], move |_, it| Ok(fourier.launch(&it[0], &it[1])?))
}

/// The Fourier transform of `x`. The mean goes around the transform, whose rounding would otherwise
/// ripple a constant channel.
pub fn spectrum(step: &mut Recorder, x: Node) -> Result<Complex> {
    let (x, spec) = (step.stand_in(x)?, step.spec(x));
    let voxels = vec![Some(per_voxel(spec.lengths()).recip()); spec.samples()];
    let (summary, zeros) = (step.summary(x, Summary::default())?, step.zeros(spec)?);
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
pub fn image(step: &mut Recorder, [real, imaginary]: Complex, source: Node) -> Result<Node> {
    let [_, image] = transform(step, [imaginary, real])?;
    step.restore_missing(image, source)
}

pub fn per_voxel(lengths: [usize; 3]) -> f64 {
    (lengths.iter().product::<usize>() as f64).recip()
}

/// The number of cycles along an axis that an index of its spectrum stands for.
pub fn cycles(length: usize, index: usize) -> usize {
    index.min(length - index)
}

#[cube]
pub fn amplitude(real: Voxels, imaginary: Voxels) -> Voxels {
    let mut parts = Sequence::new();
    parts.push(real);
    parts.push(imaginary);
    length(&parts)
}
