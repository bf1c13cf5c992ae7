use voxfeed_kernels::{Rank, features, filter::Algebra, precision::OFFSET_LEN};

use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::check_fixed,
        roles::GREY,
        separable::{Cuboid, Filters},
    },
};

step! {
    /// scikit-image's `peak_local_max`, as a list: sample, channel, position, value.
    ///
    /// Each channel's highest peak comes first.
    pub struct Peaks as "peaks" {
        optional {
            /// A peak is the highest within so many voxels along each axis, and no two lie closer.
            min_distance: Count [1.0..=1023.0] = 1,
            /// What a peak must be above. By default, the channel's least value.
            threshold_abs: Option<f64> = None,
            /// The share of the channel's greatest value that a peak must be above.
            threshold_rel: Option<f64> = None,
            /// Whether a peak must lie `min_distance` from the edge.
            exclude_border: bool = true,
            /// The most results that are kept in each channel.
            top: Option<usize> = None,
        }
    }
}

impl Operation for Peaks {
    fn check(&self) -> Result<(), String> {
        if [self.threshold_abs, self.threshold_rel].into_iter().flatten().any(f64::is_nan) {
            return Err("a threshold must be a number, not NaN".into());
        }
        check_fixed(self, "min_distance", |draw| draw.min_distance)
    }

    fn offset(&self) -> Offset {
        Offset::Cancelled
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let distance = self.least().min_distance;
        let window = Filters::new(self, draws, Border::Nearest, |_| Cuboid([2 * distance + 1; 3]));
        let window = window.algebra(Algebra::Greatest);
        let margin = if self.exclude_border { distance as u16 } else { 0 };
        let peaks = features::PeakFinder::new(distance as u16, margin)
            .thresholds(self.threshold_abs, self.threshold_rel)
            .limit(self.top.unwrap_or(usize::MAX));
        step.analyse(draws, GREY, Role::List, |step, x| {
            let (x, rank) = (step.floats(x)?, Rank::new(step.spec(x).rank())?);
            let extremes = step.extremes(x)?;
            let lowered = match step.has_missing(x) {
                true => step
                    .pointwise(&Lowest, draws, |_| [1.0])
                    .statistics(extremes)
                    .fills_missing()
                    .on(x)?,
                false => x,
            };
            let offsets = step
                .offsets()
                .map_or_else(|| step.constants(step.spec(x), OFFSET_LEN, |_, _| []), Ok)?;
            let inputs = [x, window.on(step, lowered)?, extremes, offsets];
            step.minding_missing(|step| {
                step.kernel("peaks", &inputs, ImageSpec::LIST, move |x| {
                    peaks.launch([&x[0], &x[1], &x[2], &x[3]], rank)
                })
            })
        })
    }
}

/// The channel's least value in place of a missing voxel, which then hides no peak.
struct Lowest;

#[cube]
impl Pointwise for Lowest {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        select_many(are_present(x), x, site.minimum())
    }
}
