use voxfeed_kernels::warp::{Resampling, Route};

use crate::pipeline::{
    custom::*,
    steps::shared::{
        channels::only_channels,
        pose::{Pose, check_angles, sources},
    },
};

step! {
    /// Applies `affine` to some channels of each image, as if they were badly registered.
    ///
    /// The other channels and all other arrays stay in place.
    pub struct ChannelMisalignment as "channel_misalignment" {
        required {
            /// The channels that move together, counted from 0.
            channels: Vec<usize>,
        }
        optional {
            /// The angles of rotation, in degrees, as for `affine`.
            rotation: EachAxis [-360.0..=360.0] = 0.0,
            /// The zoom factor. Above 1 the content grows.
            scale: PerAxis [0.02..=50.0] = 1.0,
            /// The angles of shear, in degrees, as for `affine`.
            shear: EachAxis [-75.0..=75.0] = 0.0,
            /// The translation, in voxels.
            shift: EachAxis [-1e5..=1e5] = 0.0,
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for ChannelMisalignment {
    fn check(&self) -> Result<(), String> {
        if self.channels.is_empty() {
            return Err("it needs a channel".into());
        }
        check_angles([&self.rotation, &self.shear])
    }

    fn offset(&self) -> Offset {
        Offset::Carried.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let spec = step.spec(x);
            let pose = |it: &Self::Drawn| Pose {
                rotation: it.rotation,
                scale: it.scale,
                shear: it.shear,
                shift: it.shift,
            };
            let stage =
                Stage::affine(sources(step, spec, draws, pose)?, spec.lengths(), spec.lengths());
            let route = Route::new(step.table(), [stage.border(Some(self.border))])?
                .minds_missing(step.has_missing(x));
            let moved = step.minding_missing(|step| {
                step.filter("resample", x, move |x| route.resample(x, &[], Resampling::Linear))
            })?;
            only_channels(step, draws, &self.channels, [x, moved])
        })
    }
}
