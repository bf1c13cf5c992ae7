//! Steps that follow a cloud-like random field.

use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::{MAX_VALUE, check_fixed},
        random_field::{Octave, lattice},
        rescale::share,
    },
};

/// The finest lattice then has 129 points along each axis.
const MAX_OCTAVES: f64 = 7.0;

/// A random field from 0 to 1 over `x`. `roughness` gives each draw's roughness.
fn plasma<D: PartialEq>(
    step: &mut Recorder,
    draws: &[Option<D>],
    x: Node,
    octaves: i32,
    roughness: impl Fn(&D) -> f64,
) -> Result<Node> {
    let mut points = lattice(step, x, |_| 3)?;
    for octave in 0..octaves {
        if octave > 0 {
            points = step.stretch(points, step.spec(points).lengths().map(|it| 2 * it - 1))?;
        }
        step.renew_keys();
        let noise = step.pointwise(&Octave, draws, |it| [roughness(it).powi(octave)]);
        points = noise.on(points)?;
    }
    let extremes = step.extremes(points)?;
    let points = step.pointwise(&Share, draws, |_| [1.0]).statistics(extremes).on(points)?;
    step.stretch(points, step.spec(x).lengths())
}

/// Rescales to the range from 0 to 1.
struct Share;

#[cube]
impl Pointwise for Share {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        share(x, site.minimum(), site.maximum())
    }
}

step! {
    /// Cloud shadows: `x·(1 − strength·P)`.
    ///
    /// The plasma P is a sum of trilinear lattices of normal noise, rescaled to [0, 1]. The first
    /// has 3 points along each axis, and each further one has twice the cells.
    pub struct PlasmaShadow as "plasma_shadow" {
        required {
            /// The share of the light that the deepest shadow takes.
            strength: Parameter [0.0..=1.0],
        }
        optional {
            /// The number of lattices, the same for every sample.
            octaves: Count [1.0..=MAX_OCTAVES] = 5,
            /// Each lattice's standard deviation, as a share of that of the one before.
            roughness: Parameter [0.0..=1.0] = 0.5,
        }
    }
}

impl Operation for PlasmaShadow {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "octaves", |draw| draw.octaves)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let field = plasma(step, draws, x, self.least().octaves, |draw| draw.roughness)?;
            step.pointwise(self, draws, |draw| [draw.strength]).field(field).on(x)
        })
    }
}

#[cube]
impl Pointwise for PlasmaShadow {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x * (all(1.0f32) - site.number(0usize) * site.field(0usize))
    }
}

step! {
    /// Patchy brightness and contrast: `x + F·(brightness + contrast·(x − mean))`.
    ///
    /// F is `2P − 1`, for the plasma P of `plasma_shadow`.
    pub struct PlasmaBrightnessContrast as "plasma_brightness_contrast" {
        required {
            /// The largest offset, in the image's units.
            brightness: Parameter [-MAX_VALUE..=MAX_VALUE],
            /// The largest change of the gain about the mean.
            contrast: Parameter [-1.0..=1.0],
        }
        optional {
            /// The number of lattices, the same for every sample.
            octaves: Count [1.0..=MAX_OCTAVES] = 5,
            /// Each lattice's standard deviation, as a share of that of the one before.
            roughness: Parameter [0.0..=1.0] = 0.5,
        }
    }
}

impl Operation for PlasmaBrightnessContrast {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "octaves", |draw| draw.octaves)
    }

    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let field = plasma(step, draws, x, self.least().octaves, |draw| draw.roughness)?;
            let summary = step.summary(x, Summary::default())?;
            let call = step.pointwise(self, draws, |draw| [draw.brightness, draw.contrast]);
            call.statistics(summary).field(field).on(x)
        })
    }
}

#[cube]
impl Pointwise for PlasmaBrightnessContrast {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let signed = all(2.0f32) * site.field(0usize) - all(1.0f32);
        x + signed * (site.number(0usize) + site.number(1usize) * (x - site.mean()))
    }
}
