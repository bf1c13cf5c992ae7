use voxfeed_kernels::filter::Median;

use crate::pipeline::custom::*;

/// The most voxels in a window: 16³, or 64².
const MAX_WINDOW: usize = 4096;

step! {
    /// The median in a window: `scipy.ndimage.median_filter`.
    ///
    /// A window has at most 4096 voxels. A fixed size of up to 125 voxels is by far the fastest.
    pub struct MedianFilter as "median_filter" {
        required {
            /// The window's length, in voxels.
            size: PerAxis<Count> [1.0..=255.0],
        }
        optional {
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl MedianFilter {
    /// The ZYX window in an array of `rank` axes.
    fn window(draw: &<Self as Settings>::Drawn, rank: usize) -> [u8; 3] {
        let [depth, height, width] = draw.size.map(|length| length as u8);
        [if rank == 2 { 1 } else { depth }, height, width]
    }

    fn largest_window(&self, rank: usize) -> Result<[u8; 3], String> {
        let largest = Self::window(&self.greatest(), rank);
        if largest.map(usize::from).iter().product::<usize>() > MAX_WINDOW {
            return Err(format!(
                "a window of {largest:?} is past the limit of {MAX_WINDOW} voxels"
            ));
        }
        Ok(largest)
    }
}

impl Operation for MedianFilter {
    fn check_limits(&self) -> Result<(), String> {
        self.largest_window(self.size.listed_axes().unwrap_or(2)).map(drop)
    }

    fn offset(&self) -> Offset {
        Offset::Carried.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let rank = step.spec(x).rank();
            let window = |draw: &Self::Drawn| Self::window(draw, rank);
            let largest = self.largest_window(rank).map_err(Error::OverLimit)?;
            let median = if window(&self.least()) == largest {
                let chosen = Vec::from_iter(draws.iter().map(Option::is_some));
                Median::fixed(step.table(), largest, &chosen, self.border)
            } else {
                Median::varied(step.table(), &each_drawn(draws, window), self.border)
            };
            let reach =
                Reach::new(largest.map(|length| usize::from(length / 2))).border(self.border);
            step.reaching(reach).filter("median", x, move |x| median.launch(x))
        })
    }
}
