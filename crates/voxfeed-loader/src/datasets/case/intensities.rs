//! Normalisation as part of a case's reads.

use std::{array::from_fn, sync::Arc};

use itertools::Itertools;
use voxfeed_io::Block;
use voxfeed_kernels::{
    sample::Rescaling,
    statistics::{Counted, Moments},
};
use voxfeed_ops::Crop;

use super::{Case, Member, zyx};
use crate::{
    Context, Fingerprint, Result,
    datasets::measure::{exact_values, tile_shape},
    error::ensure,
};

/// How [`Case::normalized`] normalises an image, channel by channel.
#[derive(Clone, Debug)]
pub struct Intensities(Method);

#[derive(Clone, Debug)]
enum Method {
    ByCase { skips_zeros: bool },
    Fixed(Arc<[Rescaling]>),
}

impl Intensities {
    /// The z-score by the mean and the deviation of the whole case, as is usual for MRI.
    pub fn by_case() -> Self {
        Self(Method::ByCase { skips_zeros: false })
    }

    /// The z-score by the case's voxels that are not 0. The others stay 0, as suits a brain that
    /// was cut out of its background.
    pub fn by_case_nonzero() -> Self {
        Self(Method::ByCase { skips_zeros: true })
    }

    /// For each channel `(window, mean, std)`, which gives `(clamp(x, window) − mean) / std`. A
    /// window's ends may be infinite, and a `std` of 0 gives zeros.
    ///
    /// # Errors
    ///
    /// If a window's ends are out of order, a mean is not finite, or a deviation is negative or not
    /// finite.
    pub fn fixed(channels: impl IntoIterator<Item = ([f64; 2], f64, f64)>) -> Result<Self> {
        let rescaling = |(window @ [low, high], mean, std): ([f64; 2], f64, f64)| {
            ensure(low <= high && mean.is_finite() && (0.0..f64::INFINITY).contains(&std), || {
                format!(
                    "cannot normalise by the window {window:?}, the mean {mean} and the deviation {std}"
                )
            })?;
            let z_score = z_score(mean, std);
            let limit = |end: f64| if std > 0.0 { (end - mean) * z_score.gain } else { 0.0 };
            Ok(Rescaling { limits: window.map(limit), ..z_score })
        };
        channels.into_iter().map(rescaling).collect::<Result<_>>().map(Method::Fixed).map(Self)
    }

    pub(super) fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        match &self.0 {
            Method::ByCase { skips_zeros } => fingerprint.integer((*skips_zeros).into()),
            Method::Fixed(channels) => {
                let numbers = |it: &Rescaling| [it.centre, it.gain, it.limits[0], it.limits[1]];
                fingerprint.floats(channels.iter().flat_map(numbers))
            }
        };
    }
}

fn z_score(mean: f64, std: f64) -> Rescaling {
    let gain = if std > 0.0 { std.recip() } else { 0.0 };
    Rescaling { centre: mean, gain, limits: [f64::NEG_INFINITY, f64::INFINITY], background: None }
}

impl Case {
    /// Normalises the case's first image as it is read, before it is resampled or augmented.
    /// Padding is then 0.
    ///
    /// A case's own statistics are those of its stored voxels within its region. They are measured
    /// when a loader first needs them, and kept on disk.
    ///
    /// # Errors
    ///
    /// If `intensities` has numbers for another count of channels than the image.
    pub fn normalized(self, intensities: Intensities) -> Result<Self> {
        let case = Self { intensities: Some(intensities), ..self };
        case.check_intensities().map(|()| case)
    }

    pub(super) fn check_intensities(&self) -> Result<()> {
        let Some(Intensities(Method::Fixed(given))) = &self.intensities else { return Ok(()) };
        let channels: usize = self.first_image().iter().map(Member::channel_count).sum();
        ensure(given.len() == channels, || {
            let (location, given) = (&self.grid().location, given.len());
            format!("{location}: it has {channels} channels, but the normalisation is for {given}")
        })
    }

    /// For each band of the first image, what normalises its channels. It is empty if nothing does.
    pub(super) async fn rescalings(&self, context: &Context) -> Result<Vec<Arc<[Rescaling]>>> {
        let Some(Intensities(method)) = &self.intensities else { return Ok(Vec::new()) };
        let (mut bands, mut first) = (Vec::new(), 0);
        for band in self.first_image() {
            bands.push(match *method {
                Method::Fixed(ref all) => all[first..][..band.channel_count()].into(),
                Method::ByCase { skips_zeros } => self.z_scores(band, skips_zeros, context).await?,
            });
            first += band.channel_count();
        }
        Ok(bands)
    }

    async fn z_scores(
        &self,
        band: &Member,
        skips_zeros: bool,
        context: &Context,
    ) -> Result<Arc<[Rescaling]>> {
        let (volume, block) = (band.volume.clone(), self.region_in(band));
        let what = format!("moments of {block:?}, {skips_zeros}");
        let moments = context.derived(&band.volume, what.clone(), move |derivation| {
            derivation.kept(&what, || {
                let mut channels = vec![Moments::default(); volume.info().shape[0]];
                let [_, lengths @ ..] = block.shape;
                let [z, y, x] = tile_shape(lengths, channels.len());
                for tile in block.split([1, z, y, x]) {
                    let (crops, values) = ([Crop::of_block(&volume, tile)], exact_values(&volume));
                    let parts = derivation.reduce(&crops, values, move |voxels| {
                        Counted::of(voxels).skip_zeros(skips_zeros).moments()
                    })?;
                    let parts = Moments::of_channels(&parts, channels.len());
                    channels.iter_mut().zip(parts).for_each(|(all, part)| *all = all.and(part));
                }
                Ok(channels.iter().map(|it| [it.mean, it.std()]).collect_vec())
            })
        });
        let background = skips_zeros.then_some(0.0);
        let rescaling = |&[mean, std]: &[f64; 2]| Rescaling { background, ..z_score(mean, std) };
        Ok(moments.await?.iter().map(rescaling).collect())
    }

    /// The least box of a member's voxels that holds those whose centres lie in the region.
    pub(super) fn region_in(&self, member: &Member) -> Block {
        let ((origin, shape), whole) = (self.stored_region(), zyx(member.volume.info()));
        let corner = |number: usize| {
            let face =
                |axis: usize| (origin[axis] + ((number >> axis & 1) * shape[axis]) as i64) as f64;
            member.alignment().placement.position_of(from_fn(|axis| face(axis) - 0.5))
        };
        let [[z, depth], [y, height], [x, width]] = from_fn(|dim| {
            let (low, high) =
                (0..8).map(|it| corner(it)[dim]).minmax().into_option().unwrap_or_default();
            let [first, end] =
                [low, high].map(|face| (face.ceil().max(0.0) as usize).min(whole[dim]));
            if whole[dim] == 1 { [0, 1] } else { [first, end - first] }
        });
        Block::new([0, z as i64, y as i64, x as i64], [1, depth, height, width])
    }
}
