//! Arrays of `[N, C, ..]` seen as `[N·C, 1, ..]`, and back.
//!
//! A step that is shown each channel as a sample draws for each channel, with no code of its own
//! for that. The voxels lie alike in both shapes, so nothing is copied, and fusion goes on.

use voxfeed_kernels::DeviceArray;

use super::{Graph, NamedArray, Node, NodeState, precision::Precision};
use crate::Result;

/// `array` in another `shape` of as many voxels.
pub(super) fn reshaped(array: DeviceArray, shape: [usize; 5]) -> Result<DeviceArray> {
    Ok(if array.shape() == shape { array } else { array.prefix(shape)? })
}

impl Graph {
    /// The true `[N, C, ..]` of `node`, if its samples are channels that have been split off.
    pub(super) fn unsplit_shape(&self, node: Node) -> Option<[usize; 5]> {
        let [rows, own, depth, height, width] = self.spec(node).axes;
        let channels = self.split.filter(|&channels| channels > 1 && own == 1)?;
        Some([rows / channels, channels, depth, height, width])
    }

    /// `array` with its channels dealt out to other `[samples, channels]`. The metadata stays.
    pub(super) fn regrouped(
        &mut self,
        step: &'static str,
        mut array: NamedArray,
        groups: [usize; 2],
    ) -> Result<NamedArray> {
        array.node = self.regroup(step, array.node, groups)?;
        if let Precision::Centred(offsets) = &mut array.precision {
            *offsets = self.regroup(step, *offsets, groups)?;
        }
        Ok(array)
    }

    fn regroup(&mut self, step: &'static str, x: Node, groups: [usize; 2]) -> Result<Node> {
        let mut spec = self.spec(x);
        spec.axes[..2].copy_from_slice(&groups);
        let node = match &self.nodes[x.0].state {
            NodeState::Mapped(chain) => self.derive(x, spec, NodeState::Mapped(chain.clone())),
            _ => self.launch([step, "reshape"], &[x], [spec], move |_, x| {
                Ok([x[0].prefix(spec.axes)?])
            })?[0],
        };
        if let Some(extremes) = self.nodes[x.0].extremes {
            self.nodes[node.0].extremes = Some(self.regroup(step, extremes, groups)?);
        }
        Ok(node)
    }
}
