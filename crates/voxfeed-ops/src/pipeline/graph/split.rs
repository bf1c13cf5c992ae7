//! Arrays of `[N, C, ..]` seen as `[N·C, 1, ..]`, and back.
//!
//! A step that is shown each channel as a sample draws for each channel, with no code of its own
//! for that. The voxels lie alike in both shapes, so nothing is copied, and fusion goes on.

use voxfeed_kernels::DeviceArray;

use super::{Extent, Graph, NamedArray, Node, NodeState, Reach, precision::Precision};
use crate::{Result, image::ImageSpec};

pub(super) fn groups_of(spec: ImageSpec) -> [usize; 2] {
    [spec.samples(), spec.channels()]
}

/// `array` with its channels dealt out to other `[samples, channels]`.
pub(super) fn regrouped(
    array: DeviceArray,
    [samples, channels]: [usize; 2],
) -> Result<DeviceArray> {
    let [.., depth, height, width] = array.shape();
    let shape = [samples, channels, depth, height, width];
    Ok(if array.shape() == shape { array } else { array.prefix(shape)? })
}

impl Graph {
    /// The true `[N, C]` of `node`, if its samples are channels that have been split off.
    pub(super) fn unsplit_groups(&self, node: Node) -> Option<[usize; 2]> {
        let [rows, own] = groups_of(self.spec(node));
        let channels = self.split.filter(|&channels| channels > 1 && own == 1)?;
        Some([rows / channels, channels])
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
            _ => {
                let [node] = self.launch([step, "reshape"], &[x], [spec], move |_, x| {
                    Ok([regrouped(x[0].clone(), groups)?])
                })?;
                self.set_extent(Extent::Local(Reach::VOXEL));
                node
            }
        };
        if let Some(extremes) = self.nodes[x.0].extremes {
            self.nodes[node.0].extremes = Some(self.regroup(step, extremes, groups)?);
        }
        Ok(node)
    }
}
