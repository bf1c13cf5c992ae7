use voxfeed_io::DataType;
use voxfeed_kernels::{
    intensity,
    statistics::{MINIMUM, SUMMARY_LEN},
};

use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::{MAX_VALUE, check_fixed},
        roles::IMAGES,
    },
};

const BYTES: [f64; 2] = [0.0, 255.0];

step! {
    /// OpenCV's CLAHE: it equalises each tile's clipped histogram, and blends between the tiles.
    ///
    /// Values are rounded to 256 levels from `low` to `high`, and come back in that range. Without
    /// either, the range is 0 to 255 for bytes, and else that of each channel's values.
    pub struct Clahe as "clahe" {
        optional {
            /// The highest bin, as a multiple of a flat histogram's. 0 clips nothing.
            clip_limit: Parameter [0.0..=256.0] = 40.0,
            /// The number of tiles, the same for every sample.
            tiles: PerAxis<Count> [1.0..=64.0] = 8,
            /// The value of the lowest level. If only `high` is given, it is 0.
            low: Auto<Parameter> [-MAX_VALUE..=MAX_VALUE] = Auto::<Parameter>::UNSET,
            /// The value of the highest level. If only `low` is given, it is 255.
            high: Auto<Parameter> [-MAX_VALUE..=MAX_VALUE] = Auto::<Parameter>::UNSET,
        }
    }
}

impl Clahe {
    /// The range that the user has given.
    fn range(&self) -> Option<[f64; 2]> {
        let (low, high) = (self.least().low, self.least().high);
        low.or(high).map(|_| [low.unwrap_or(BYTES[0]), high.unwrap_or(BYTES[1])])
    }

    /// A summary whose extremes are the range of each channel of `x`.
    fn ranges(&self, step: &mut Recorder, x: Node) -> Result<Node> {
        if let Some([low, high]) = self.range() {
            return step.constants(step.spec(x), SUMMARY_LEN, |_, _| [0.0, 0.0, low, high]);
        }
        let is_byte = |stored| stored == Some(DataType::U8) && step.offsets().is_none();
        let bytes =
            Vec::from_iter(step.stored_types().into_iter().map(|it| is_byte(it).then_some(BYTES)));
        let extremes = step.extremes(x)?;
        step.pointwise(&Widened, &bytes, |&range| range).on(extremes)
    }
}

/// Moves a summary's extremes out to its two numbers. Bytes that noise has taken beyond those are
/// not clipped.
struct Widened;

#[cube]
impl Pointwise for Widened {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let is_least = site.position(2usize).equal(&all(comptime!(MINIMUM as f32)));
        select_many(is_least, x.min(site.number(0usize)), x.max(site.number(1usize)))
    }
}

impl Operation for Clahe {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "tiles, low and high", |draw| (draw.tiles, draw.low, draw.high))?;
        let [low, high] = self.range().unwrap_or(BYTES);
        (low < high).then_some(()).ok_or_else(|| "low must be below high".into())
    }

    fn offset(&self) -> Offset {
        if self.range().is_some() { Offset::Counts } else { Offset::Carried }
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let (fixed, limits) = (self.least(), or_zero(draws, |draw| draw.clip_limit));
        step.analyse(draws, IMAGES, None, |step, x| {
            let (x, spec) = (step.floats(x)?, step.spec(x));
            let [z, tiles @ ..] = fixed.tiles.map(|count| count as u8);
            let tiles = [if spec.rank() == 2 { 1 } else { z }, tiles[0], tiles[1]];
            let clahe = intensity::ClaheFilter::new(step.table(), spec.lengths(), tiles, &limits);
            let inputs = [x, self.ranges(step, x)?];
            step.minding_missing(|step| {
                step.kernel("tile histograms", &inputs, step.spec(x), move |it| {
                    clahe.launch(&it[0], &it[1])
                })
            })
        })
    }
}
