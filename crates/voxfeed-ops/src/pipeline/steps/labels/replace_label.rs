use itertools::Itertools;
use voxfeed_kernels::labels::Lookup;

use crate::{
    image::element_type,
    pipeline::{custom::*, steps::shared::roles::LABELS},
};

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
            let element = element_type(step.spec(x).data_type())?;
            let lookup = Lookup::replacing(step.table(), element, &fires, &pairs)?;
            step.replace_ids(&pairs);
            Ok((step.reaching(Reach::VOXEL).filter("lookup", x, move |x| lookup.launch(x))?, role))
        })
    }
}
