use cubecl::prelude::*;

use crate::{
    DeviceArray, Result, clear,
    memory::F32,
    walk::{Access, Rows, Walk, WalkPlan},
};

/// The mean of a model's outputs for mirrored copies of one batch, each mirrored back.
#[derive(Debug)]
pub struct MirrorMean {
    mean: DeviceArray,
    share: f32,
}

impl MirrorMean {
    /// Starts the mean of `count` batches of this `shape`.
    ///
    /// # Errors
    ///
    /// If the device has no room.
    pub fn new(client: &Client, shape: [usize; 5], count: usize) -> Result<Self> {
        let mean = DeviceArray::empty(client, F32, shape).inspect(clear)?;
        Ok(Self { mean, share: (count as f32).recip() })
    }

    /// Adds the `outputs` for a batch that was reversed along the ZYX axes that are `flipped`.
    ///
    /// # Errors
    ///
    /// Unless `outputs` is `f32` of the mean's shape.
    pub fn add(&mut self, outputs: &DeviceArray, flipped: [bool; 3]) -> Result<()> {
        let (client, shape @ [.., depth, height, width]) = (self.mean.client(), self.mean.shape());
        outputs.expect_exactly("a mean of mirrors", client, F32, shape)?;
        if outputs.is_empty() {
            return Ok(());
        }
        let axis = |(len, is_flipped): (usize, bool)| MirroredLaunch::new(len as u32, is_flipped);
        let walk = WalkPlan::new(client, Access::Stream, outputs.len() / width, width);
        // SAFETY: the walk covers both arrays, and a mirrored index stays on its axis.
        unsafe {
            add_mirrored::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                outputs.arg(),
                self.mean.arg(),
                [depth, height, width].into_iter().zip(flipped).map(axis).collect(),
                Rows::arg(shape),
                self.share,
                walk.arg(),
            );
        }
        Ok(())
    }

    /// The mean, once all batches have been added.
    pub fn finish(self) -> DeviceArray {
        self.mean
    }
}

#[derive(CubeType, CubeLaunch)]
struct Mirrored {
    len: u32,
    #[cube(comptime)]
    is_flipped: bool,
}

#[cube]
impl Mirrored {
    fn source(&self, index: u32) -> u32 {
        if comptime!(self.is_flipped) { self.len - 1 - index } else { index }
    }
}

#[cube(launch_unchecked)]
fn add_mirrored(
    outputs: &[f32],
    mean: &mut [f32],
    axes: &Sequence<Mirrored>,
    rows: &Rows,
    share: f32,
    walk: Walk,
) {
    let (along_z, along_y, along_x) = (&axes[0usize], &axes[1usize], &axes[2usize]);
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        let slice = row.channel * along_z.len + along_z.source(row.z);
        let start = (slice * along_y.len + along_y.source(row.y)) * along_x.len;
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let at = (run.offset + x) as usize;
            mean[at] = fma(share, outputs[(start + along_x.source(x)) as usize], mean[at]);
        }
    }
}
