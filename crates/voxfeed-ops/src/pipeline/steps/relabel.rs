//! Steps that look up each id.

use itertools::Itertools;
use voxfeed_kernels::labels::Lookup;

use super::{LABELS, check_fixed};
use crate::{DataType, image::element_type, pipeline::custom::*};

const MAX_GROUPS: usize = 4096;

step! {
    /// Replaces ids in labels, all at once, so that two can be swapped. Other ids stay.
    pub struct ReplaceLabel as "replace_label" {
        required {
            /// The ids that go.
            from: Vec<i64>,
            /// What each becomes, or one id for all.
            to: Vec<i64>,
        }
    }
}

impl Operation for ReplaceLabel {
    fn check(&self) -> Result<(), String> {
        if self.from.is_empty() {
            return Err("from needs an id".into());
        }
        if let Some(id) = self.from.iter().duplicates().next() {
            return Err(format!("from has {id} twice"));
        }
        if ![1, self.from.len()].contains(&self.to.len()) {
            return Err(format!("to needs 1 id or {}, not {}", self.from.len(), self.to.len()));
        }
        Ok(())
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let pairs = self.from.iter().zip(self.to.iter().cycle()).map(|(&from, &to)| [from, to]);
        let (pairs, fires) = (pairs.collect_vec(), each_drawn(draws, |_| ()));
        step.each(LABELS, |step, x, role| {
            let element = element_type(step.form(x).data_type())?;
            let lookup = Lookup::replacing(step.table(), element, &fires, &pairs)?;
            step.replace_ids(&pairs);
            Ok((step.filter("lookup", x, move |x| lookup.launch(x))?, role))
        })
    }
}

fn split(step: &mut Recorder, groups: &[Vec<i64>]) -> Result<()> {
    step.each(LABELS, |step, x, _| {
        step.expect_always("changes the channels")?;
        let form = step.form(x);
        let lookup =
            Lookup::grouping(step.table(), element_type(form.data_type())?, form.samples(), groups);
        let masks = form.with_channels(form.channels() * groups.len()).with_data_type(DataType::U8);
        Ok((step.kernel("lookup", &[x], masks, move |x| lookup.launch(&x[0]))?, Role::Mask))
    })
}

step! {
    /// Turns a label into a `uint8` mask with a channel for each group of ids. Groups may overlap.
    pub struct Regions as "regions" {
        required {
            /// The ids of each channel, as in `[[1, 2, 3], [2, 3], [3]]`.
            groups: Vec<Vec<i64>>,
        }
    }
}

impl Operation for Regions {
    fn check(&self) -> Result<(), String> {
        let is_counted = (1..=MAX_GROUPS).contains(&self.groups.len());
        is_counted.then_some(()).ok_or_else(|| format!("it needs 1 to {MAX_GROUPS} groups"))
    }

    fn record(&self, _: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        split(step, &self.groups)
    }
}

step! {
    /// Turns a label into a `uint8` mask with a channel for each id from 0 on.
    ///
    /// A voxel with any other id, such as one that is to be ignored, is 0 in all channels.
    pub struct OneHot as "one_hot" {
        required {
            /// The number of channels.
            classes: Count [1.0..=MAX_GROUPS as f64],
        }
    }
}

impl Operation for OneHot {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "classes", |draw| draw.classes)
    }

    fn record(&self, _: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        split(step, &(0..self.least().classes).map(|id| vec![id.into()]).collect_vec())
    }
}
