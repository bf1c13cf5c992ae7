//! Splitting a label into a mask for each group of ids.

use voxfeed_io::DataType;
use voxfeed_kernels::labels::Lookup;

use super::roles::LABELS;
use crate::{image::element_type, pipeline::custom::*};

pub const MAX_GROUPS: usize = 4096;

pub fn split(step: &mut Recorder, groups: &[Vec<i64>]) -> Result<()> {
    step.each(LABELS, |step, x, _| {
        step.expect_always("changes the channels")?;
        let spec = step.spec(x);
        let lookup =
            Lookup::grouping(step.table(), element_type(spec.data_type())?, spec.samples(), groups);
        let masks = spec.with_channels(spec.channels() * groups.len()).with_data_type(DataType::U8);
        Ok((
            step.reaching(Reach::VOXEL)
                .kernel("lookup", &[x], masks, move |x| lookup.launch(&x[0]))?,
            Role::Mask,
        ))
    })
}
