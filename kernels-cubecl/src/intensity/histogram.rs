//! Each channel's histogram as scikit-image bins it, and what follows from it.
//!
//! A channel of whole numbers that span at most 2^16 values has a bin for each, and any other has
//! 256 between its extremes. Missing voxels are left out.

use super::histogram_kernels::{
    HistogramsLaunch, MAX_BINS, count, find_fractions, look_up, merge, pair_bins, split,
};
use crate::{
    DeviceArray, Error, Result, clear,
    math::summary::SUMMARY_LEN,
    memory::{F32, U32},
    tiles::cut_box,
    walk::{Access, WalkPlan, cube},
};

const LEAST_PART: usize = 1 << 15;
const MAX_PARTS: usize = 64;

/// Each channel's threshold by scikit-image's `threshold_otsu`, as `[N, C, 1, 1, 1]`.
///
/// # Errors
///
/// Unless `image` is `f32`, and `summary` has a [summary](crate::statistics::summarise) for each
/// channel.
pub fn otsu(image: &DeviceArray, summary: &DeviceArray) -> Result<DeviceArray> {
    Histogram::of(image, summary)?.otsu()
}

/// Equalises each channel's histogram, as scikit-image's `equalize_hist` does.
///
/// # Errors
///
/// Unless `image` is `f32`, and `summary` has a [summary](crate::statistics::summarise) for each
/// channel.
pub fn equalize(image: &DeviceArray, summary: &DeviceArray) -> Result<DeviceArray> {
    Histogram::of(image, summary)?.equalize(image)
}

/// Gives each channel of `image` the histogram of the same channel of `reference`, as
/// scikit-image's `match_histograms` does. The two may differ in their lengths.
///
/// Values are binned as for [`equalize`].
///
/// # Errors
///
/// Unless both are `f32` with the same samples and channels, each comes with its
/// [summary](crate::statistics::summarise), and the reference has voxels.
pub fn match_histogram(
    [image, summary]: [&DeviceArray; 2],
    [reference, reference_summary]: [&DeviceArray; 2],
) -> Result<DeviceArray> {
    let (client, channels, own) =
        (image.client(), image.channels(), Histogram::of(image, summary)?);
    if image.is_empty() {
        return image.empty_like();
    }
    reference.expect_on("a histogram", client)?;
    let theirs = Histogram::of(reference, reference_summary)?;
    if reference.is_empty() || reference.shape()[..2] != image.shape()[..2] {
        return Err(Error::Mismatch(format!("{reference:?} is no reference for {image:?}")));
    }
    let levels = DeviceArray::empty(client, F32, [1, 1, 1, channels, MAX_BINS as usize])?;
    let (cubes, units) = cube::geometry(client, channels);
    // SAFETY: both have as many channels, and each has room for a level in each bin.
    unsafe {
        pair_bins::launch_unchecked(client, cubes, units, own.arg(0), theirs.arg(0), levels.arg())
    }
    own.translate(image, Some(&levels))
}

/// Each channel's running counts, on the device.
#[derive(Clone, Debug)]
pub struct Histogram {
    summary: DeviceArray,
    /// For each channel, whether it has a value that is not whole.
    fractions: DeviceArray,
    /// `[1, 1, channels, parts, MAX_BINS]`, with the running counts in each channel's first part.
    bins: DeviceArray,
}

impl Histogram {
    fn of(image: &DeviceArray, summary: &DeviceArray) -> Result<Self> {
        let histogram = Self::for_image(image, summary)?;
        histogram.find_fractions(image);
        histogram.count(image);
        Ok(histogram)
    }

    /// Histograms that have counted nothing yet, and know of no fraction.
    fn for_image(image: &DeviceArray, summary: &DeviceArray) -> Result<Self> {
        let (client, shape, channels) = (image.client(), image.shape(), image.channels());
        image.expect_f32("a histogram")?;
        summary.expect_exactly(
            "a histogram",
            client,
            F32,
            [shape[0], shape[1], 1, 1, SUMMARY_LEN],
        )?;
        let len = image.len() / channels.max(1);
        let parts =
            (cube::count(client) / channels.max(1)).min(len / LEAST_PART).clamp(1, MAX_PARTS);
        let bins = DeviceArray::empty(client, U32, [1, 1, channels, parts, MAX_BINS as usize])?;
        Self::of_bins(summary, DeviceArray::list(client, channels).inspect(clear)?, bins)
    }

    pub(super) fn of_bins(
        summary: &DeviceArray,
        fractions: DeviceArray,
        bins: DeviceArray,
    ) -> Result<Self> {
        let [samples, channels, ..] = summary.shape();
        summary.expect_exactly(
            "a histogram",
            bins.client(),
            F32,
            [samples, channels, 1, 1, SUMMARY_LEN],
        )?;
        fractions.expect_shape("a histogram", [1, 1, 1, 1, samples * channels])?;
        Ok(Self { summary: summary.clone(), fractions, bins })
    }

    /// The kernels' argument, for an image with `len` voxels in each channel.
    fn arg(&self, len: usize) -> HistogramsLaunch {
        let Self { summary, fractions, bins } = self;
        let [channels, parts, len] = [bins.shape()[2], bins.shape()[3], len].map(|it| it as u32);
        HistogramsLaunch::new(summary.arg(), fractions.arg(), bins.arg(), channels, parts, len)
    }

    /// `image` is the one that these histograms were made for.
    fn find_fractions(&self, image: &DeviceArray) {
        let (client, [.., channels, parts, _]) = (image.client(), self.bins.shape());
        if !image.is_empty() {
            let ((cubes, units), own) =
                (cube::geometry(client, channels * parts), self.arg(image.len() / channels));
            // SAFETY: parts lie within their channel, and each channel has a flag.
            unsafe { find_fractions::launch_unchecked(client, cubes, units, image.arg(), own) }
        }
    }

    /// `image` is the one that these histograms were made for.
    fn count(&self, image: &DeviceArray) {
        let (client, [.., channels, parts, _]) = (image.client(), self.bins.shape());
        if image.is_empty() {
            return clear(&self.bins);
        }
        let ((cubes, units), len) =
            (cube::geometry(client, channels * parts), image.len() / channels);
        // SAFETY: parts lie within their channel, and a bin is clamped to its part's.
        unsafe {
            count::launch_unchecked(client, cubes.clone(), units, image.arg(), self.arg(len));
            merge::launch_unchecked(client, cubes, units, self.arg(len));
        }
    }

    /// `MAX_BINS` running counts for each channel, binned as whole numbers unless `as_fractions`.
    /// Those past a channel's last bin are 0.
    pub(super) fn running_counts(
        image: &DeviceArray,
        summary: &DeviceArray,
        as_fractions: bool,
    ) -> Result<Vec<u32>> {
        let flags = vec![u32::from(as_fractions); image.channels()];
        let fractions = DeviceArray::upload_list(image.client(), &flags)?;
        let histogram = Self { fractions, ..Self::for_image(image, summary)? };
        clear(&histogram.bins);
        histogram.count(image);
        cut_box(&histogram.bins, [0; 3], [flags.len(), 1, MAX_BINS as usize])?.to_vec()
    }

    /// Each channel's threshold by scikit-image's `threshold_otsu`, as `[N, C, 1, 1, 1]`.
    ///
    /// # Errors
    ///
    /// If the device has no room.
    pub fn otsu(&self) -> Result<DeviceArray> {
        let (client, [samples, channels, ..]) = (self.bins.client(), self.summary.shape());
        let thresholds = DeviceArray::empty(client, F32, [samples, channels, 1, 1, 1])?;
        if !thresholds.is_empty() {
            let (cubes, units) = cube::geometry(client, thresholds.len());
            // SAFETY: each channel has its bins and a threshold.
            unsafe { split::launch_unchecked(client, cubes, units, self.arg(0), thresholds.arg()) }
        }
        Ok(thresholds)
    }

    /// Gives each voxel of `image` the share of its channel's histogram that it is not below.
    ///
    /// # Errors
    ///
    /// Unless `image` is `f32`, and has the histograms' samples and channels.
    pub fn equalize(&self, image: &DeviceArray) -> Result<DeviceArray> {
        self.translate(image, None)
    }

    /// Each voxel gets its bin's level, or without `levels` its share of the running count.
    fn translate(&self, image: &DeviceArray, levels: Option<&DeviceArray>) -> Result<DeviceArray> {
        let (client, [samples, channels, ..]) = (self.bins.client(), self.summary.shape());
        let [.., depth, height, width] = image.shape();
        image.expect_exactly(
            "a histogram",
            client,
            F32,
            [samples, channels, depth, height, width],
        )?;
        let output = image.empty_like()?;
        if image.is_empty() {
            return Ok(output);
        }
        let walk =
            WalkPlan::new(client, Access::Reduce, samples * channels, depth * height * width);
        // SAFETY: the walk covers the arrays, and a bin is clamped to its channel's.
        unsafe {
            look_up::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                image.arg(),
                self.arg(0),
                levels.map(DeviceArray::arg).into_iter().collect(),
                output.arg(),
                walk.arg(),
            );
        }
        Ok(output)
    }
}

/// For each channel of `image`, whether it has a value that is not whole. It waits for the device.
pub(super) fn has_fractions(image: &DeviceArray, summary: &DeviceArray) -> Result<Vec<bool>> {
    let histogram = Histogram::for_image(image, summary)?;
    histogram.find_fractions(image);
    Ok(histogram.fractions.to_vec::<u32>()?.into_iter().map(|flag| flag != 0).collect())
}
