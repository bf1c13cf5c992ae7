//! Geometry that resizes. Its filter has a width, so it cannot be a stage among others.

use voxfeed_kernels::warp::{Resize, Window};

use super::{Graph, NamedArray, Node, launches::Task};
use crate::Result;

impl Graph {
    /// Records the launch that makes `output` of the stored `array`, with a window for each sample.
    pub(super) fn store_resized(
        &mut self,
        steps: &[&'static str],
        array: &NamedArray,
        windows: &[Window],
        output: Node,
    ) -> Result<()> {
        let holds_ids = array.role.holds_ids();
        if !holds_ids {
            self.expect_floats(array.node)?;
        }
        let lengths = [array.node, output].map(|node| self.spec(node).lengths());
        let is_covered = windows.iter().all(|window| window.covers(lengths[1]));
        let fill_ids = if is_covered { None } else { self.fill_ids(array)? };
        let fill_id = |sample: usize| fill_ids.as_ref().map_or(0, |ids| ids[sample]);
        let samples = Vec::from_iter(windows.iter().copied().zip((0..).map(fill_id)));
        let resize = Resize::new(&self.table, lengths, &samples);
        self.tasks.push(Task::new(
            "resize",
            steps.into(),
            vec![array.node],
            vec![output],
            move |_, x| {
                Ok(vec![if holds_ids { resize.pick(&x[0])? } else { resize.blend(&x[0])? }])
            },
        ));
        Ok(())
    }
}
