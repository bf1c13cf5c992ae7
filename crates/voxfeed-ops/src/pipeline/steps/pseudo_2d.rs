//! Volumes as 2D images, for data whose slices lie far apart.

use super::GRIDS;
use crate::pipeline::custom::*;

/// Gives each array the form that `new` finds for it.
fn reshape_each(
    step: &mut Recorder,
    new: impl Fn(&mut Recorder, Node) -> Result<Form>,
) -> Result<()> {
    step.forbid_undoing("it changes the number of axes")?;
    step.expect_always("changes the number of axes")?;
    step.each(GRIDS, |step, x, role| {
        let form = new(step, x)?;
        Ok((step.reshape(x, form)?, role))
    })
}

step! {
    /// Turns each slice of a volume into a channel, without a copy: `[C, Z, Y, X]` becomes `[C·Z, Y, X]`.
    ///
    /// The steps up to `from_pseudo_2d` then move all slices alike, and take each one's own statistics.
    pub struct ToPseudo2d as "to_pseudo_2d" {}
}

impl Operation for ToPseudo2d {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, _: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        reshape_each(step, |step, x| {
            step.remember_form(x);
            let form = step.form(x);
            let [samples, channels, depth, height, width] = form.axes;
            Form::new(&[samples, channels * depth, height, width], form.data_type())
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
            let (form, [_, height, width]) = (step.form(x), step.form(x).lengths());
            let Some(volume) = step.remembered_form(x).filter(|_| form.rank() == 2) else {
                return Err(Error::Invalid("it needs a `to_pseudo_2d` before it".into()));
            };
            let (channels, depth) = (volume.channels(), volume.lengths()[0]);
            if form.channels() != channels * depth {
                let now = form.channels();
                return Err(Error::Invalid(format!(
                    "{now} channels are not {channels} of {depth} slices each"
                )));
            }
            Ok(volume.with_lengths([depth, height, width]).with_data_type(form.data_type()))
        })
    }
}
