use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Result,
    pointwise::{Lanes, Width},
    walk::{Access, Row, Rows, Walk, WalkPlan, vector_size},
};

/// Copies the ZYX box of `lengths` at `source` in `from` to `target` in `to`, in all samples and
/// channels.
///
/// # Errors
///
/// If the arrays differ in their type, samples or channels, share memory, or do not hold the box.
pub fn copy_box(
    (from, source): (&DeviceArray, [usize; 3]),
    (to, target): (&DeviceArray, [usize; 3]),
    lengths @ [depth, height, width]: [usize; 3],
) -> Result<()> {
    let (client, [samples, channels, ..]) = (from.client(), from.shape());
    to.expect_apart("a copy", from)?;
    if (to.element(), &to.shape()[..2]) != (from.element(), &[samples, channels][..]) {
        return Err(Error::Mismatch(format!("cannot copy from {from:?} to {to:?}")));
    }
    let lanes =
        vector_size(client, width | source[2] | target[2] | from.shape()[4] | to.shape()[4]);
    let [source, target] =
        [InnerBox::arg(from, source, lengths, lanes)?, InnerBox::arg(to, target, lengths, lanes)?];
    let shape = [samples, channels, depth, height, width];
    if shape.contains(&0) {
        return Ok(());
    }
    let walk =
        WalkPlan::new(client, Access::Stream, samples * channels * depth * height, width / lanes);
    // SAFETY: the walk covers the box, which lies in both arrays at whole vectors.
    unsafe {
        copy_rows::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            lanes,
            from.arg(),
            to.arg(),
            source,
            target,
            Rows::arg(shape),
            walk.arg(),
            from.element(),
        );
    }
    Ok(())
}

/// The ZYX box of `lengths` at `origin` in `array`. If that is all of it, the result shares its buffer.
///
/// # Errors
///
/// If the box does not lie in the array.
pub fn cut_box(
    array: &DeviceArray,
    origin: [usize; 3],
    lengths @ [depth, height, width]: [usize; 3],
) -> Result<DeviceArray> {
    let [samples, channels, ..] = array.shape();
    let shape = [samples, channels, depth, height, width];
    if (origin, shape) == ([0; 3], array.shape()) {
        return Ok(array.clone());
    }
    let cut = DeviceArray::empty(array.client(), array.element(), shape)?;
    copy_box((array, origin), (&cut, [0; 3]), lengths).map(|()| cut)
}

/// Where a box lies in an array. All along x is counted in vectors.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct InnerBox {
    first: u32,
    row_len: u32,
    slice_len: u32,
    pub channel_len: u32,
}

impl InnerBox {
    /// Refuses a box that leaves `array`. `lanes` must divide the array's width and `origin`'s x.
    pub fn arg(
        array: &DeviceArray,
        origin @ [z, y, x]: [usize; 3],
        lengths: [usize; 3],
        lanes: usize,
    ) -> Result<InnerBoxLaunch> {
        let [.., depth, height, width] = array.shape();
        let fits =
            |axis: usize| origin[axis].saturating_add(lengths[axis]) <= array.shape()[2 + axis];
        if !(0..3).all(fits) {
            return Err(Error::Mismatch(format!("{array:?} has no {lengths:?} at {origin:?}")));
        }
        let [first, row, slice, channel] =
            [(z * height + y) * width + x, width, height * width, depth * height * width]
                .map(|len| (len / lanes) as u32);
        Ok(InnerBoxLaunch::new(first, row, slice, channel))
    }
}

#[cube]
impl InnerBox {
    /// The index in the array at which a row of the box starts.
    pub fn start(&self, row: &Row) -> u32 {
        self.first + row.channel * self.channel_len + row.z * self.slice_len + row.y * self.row_len
    }
}

#[cube(launch_unchecked)]
fn copy_rows<T: Numeric>(
    _width: Width,
    from: &[Vector<T, Lanes>],
    to: &mut [Vector<T, Lanes>],
    source: &InnerBox,
    target: &InnerBox,
    rows: &Rows,
    walk: Walk,
    #[define(T)] _element: ElemType,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        let (read, written) = (source.start(&row), target.start(&row));
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            to[(written + column) as usize] = from[(read + column) as usize];
        }
    }
}
