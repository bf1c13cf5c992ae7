use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::{check_shape, check_shape_limits},
        resizing::resize,
    },
};

step! {
    /// Stretches each sample to a given shape without aliasing: Pillow's `resize` with `BILINEAR`.
    ///
    /// Images and fields are blended under a tent, which reaches as far as a voxel of the input or
    /// of the output, whichever is longer. Labels and masks take the voxel that Pillow's `NEAREST`
    /// takes. The result covers the same space, so its voxels have another size.
    pub struct Resize as "resize" {
        required {
            /// The ZYX or YX lengths of the result.
            shape: Vec<usize>,
        }
    }
}

impl Operation for Resize {
    fn check(&self) -> Result<(), String> {
        check_shape(&self.shape)
    }

    fn check_limits(&self) -> Result<(), String> {
        check_shape_limits(&self.shape)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        resize(step, &self.shape, |_, _| vec![None; draws.len()])
    }
}
