use voxfeed_io::DataType;
use voxfeed_kernels::features;

use crate::pipeline::custom::*;

step! {
    /// Paints each id of a label in a colour of its own, as RGB from 0 to 1. 0 and an ignored id
    /// are black.
    pub struct Colorize as "colorize" {}
}

impl Operation for Colorize {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, &[Role::Label], Role::Image, |step, x| {
            let (x, spec) = (step.without_ignored(x)?, step.spec(x));
            let spec = spec.with_channels(3 * spec.channels()).with_data_type(DataType::F32);
            step.reaching(Reach::VOXEL).kernel("colours", &[x], spec, |x| features::colorize(&x[0]))
        })
    }
}
