//! Leading geometry as part of the read, so that what lies beyond a crop is the volume itself.

use std::array::from_fn;

use itertools::Itertools;
use voxfeed_kernels::{
    DeviceArray,
    warp::{Affine, Stage},
};

use super::{Graph, Node, State, warp::Warp};
use crate::Result;

/// Boxes come in few sizes, so that their buffers are used again.
const BOX_STEP: usize = 16;

impl Graph {
    /// Returns whether `output` is read as it is. If not, `warp` now starts from a box around all
    /// that it reaches.
    pub(super) fn fold(&mut self, warp: &mut Warp, output: Node) -> Result<bool> {
        let (crops, values) =
            self.nodes[warp.input.0].read.clone().expect("a leading warp has crops");
        let (form, lengths) = (self.form(warp.input), self.form(output).lengths());
        warp.stages = warp.stages.drain(..).map(|stage| stage.border(None)).collect();
        let bounds = (0..self.samples).map(|sample| bound(&warp.stages, sample));
        if warp.stages.iter().all(Stage::is_affine) && !warp.has_coverage {
            let crops = crops.iter().zip(bounds).map(|(crop, (map, _))| crop.through(map, lengths));
            self.inputs.push((output, Some((crops.collect(), values))));
            return Ok(true);
        }

        let boxes =
            bounds.map(|(map, margins)| enclose(map, margins, lengths, form.rank)).collect_vec();
        let size = from_fn(|axis| {
            let longest = boxes.iter().map(|(_, size)| size[axis]).max().unwrap_or(1);
            if longest > 1 { longest.next_multiple_of(BOX_STEP) } else { longest }
        });
        DeviceArray::checked_len(form.with_lengths(size).axes)?;
        let crops = crops.iter().zip(&boxes).map(|(crop, &(shift, _))| crop.through(shift, size));
        warp.input = self.derive(warp.input, form.with_lengths(size), State::Stored);
        self.inputs.push((warp.input, Some((crops.collect(), values))));

        let into_box = boxes.iter().map(|(shift, _)| shift.inverse()).collect();
        warp.stages.insert(0, Stage::exact(into_box, size, form.lengths()));
        Ok(false)
    }
}

/// The affine part of `stages`, and how far along each axis their positions may lie from it.
fn bound(stages: &[Stage], sample: usize) -> (Affine, [f64; 3]) {
    stages.iter().rev().fold((Affine::IDENTITY, [0.0; 3]), |(map, margins), stage| {
        let (own, reach) = stage.bound(sample);
        (own * map, stretched(own, margins).map(|margin| margin + reach))
    })
}

/// The half-widths of a box that holds what `map` makes of a box with these.
fn stretched(map: Affine, half_widths: [f64; 3]) -> [f64; 3] {
    let columns = map.columns();
    from_fn(|axis| (0..3).map(|column| columns[column][axis].abs() * half_widths[column]).sum())
}

/// The shift to the first voxel of a box that holds all positions, and the box's lengths.
fn enclose(
    map: Affine,
    margins: [f64; 3],
    lengths: [usize; 3],
    rank: usize,
) -> (Affine, [usize; 3]) {
    let middle = lengths.map(|length| length.saturating_sub(1) as f64 / 2.0);
    let (centre, half_widths) = (map.apply(middle), stretched(map, middle));
    let end = |axis: usize, sign: f64| match axis + rank {
        2 => 0.0,
        _ => centre[axis] + sign * (half_widths[axis] + margins[axis]),
    };
    let first: [f64; 3] = from_fn(|axis| end(axis, -1.0).floor());
    (
        Affine::shift(first),
        from_fn(|axis| (end(axis, 1.0).ceil() - first[axis]) as u32 as usize + 1),
    )
}
