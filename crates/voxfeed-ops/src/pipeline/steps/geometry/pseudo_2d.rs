//! Volumes as 2D images, for data whose slices lie far apart.

use crate::pipeline::{custom::*, steps::shared::roles::GRIDS};

/// Gives each array the spec that `new` finds for it.
fn reshape_each(
    step: &mut Recorder,
    new: impl Fn(&mut Recorder, Node) -> Result<ImageSpec>,
) -> Result<()> {
    step.forbid_undoing("it changes the number of axes")?;
    step.expect_always("changes the number of axes")?;
    step.each(GRIDS, |step, x, role| {
        let spec = new(step, x)?;
        Ok((step.reshape(x, spec)?, role))
    })
}

step! {
    /// Turns each slice of a volume into a channel, without a copy: `[C, Z, Y, X]` becomes
    /// `[C·Z, Y, X]`.
    ///
    /// The steps up to `from_pseudo_2d` then move all slices alike, and take each one's own
    /// statistics.
    pub struct ToPseudo2d as "to_pseudo_2d" {}
}

impl Operation for ToPseudo2d {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, _: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        reshape_each(step, |step, x| {
            step.remember_spec(x);
            let spec = step.spec(x);
            let [samples, channels, depth, height, width] = spec.axes;
            ImageSpec::new(&[samples, channels * depth, height, width], spec.data_type())
        })
    }
}

step! {
    /// Undoes `to_pseudo_2d`. The slices may have changed their lengths in between.
    pub struct FromPseudo2d as "from_pseudo_2d" {}
}

impl Operation for FromPseudo2d {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, _: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        reshape_each(step, |step, x| {
            let (spec, [_, height, width]) = (step.spec(x), step.spec(x).lengths());
            let Some(volume) = step.remembered_spec(x).filter(|_| spec.rank() == 2) else {
                return Err(Error::Invalid("it needs a `to_pseudo_2d` before it".into()));
            };
            let (channels, depth) = (volume.channels(), volume.lengths()[0]);
            if spec.channels() != channels * depth {
                let now = spec.channels();
                return Err(Error::Invalid(format!(
                    "{now} channels are not {channels} of {depth} slices each"
                )));
            }
            Ok(volume.with_lengths([depth, height, width]).with_data_type(spec.data_type()))
        })
    }
}
