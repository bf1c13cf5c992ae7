use std::mem;

use super::ProcessGroup;
use crate::{Epoch, ErrorKind, Result};

/// An epoch that has equally many steps on all ranks. [`ProcessGroup::in_step`] makes it.
pub struct InStep<'a, B> {
    group: &'a ProcessGroup,
    /// `None` once the ranks have stopped.
    epoch: Option<Epoch<B>>,
    /// Whether this rank's batch for the coming step has failed.
    has_failed: bool,
}

impl ProcessGroup {
    /// Goes through `epoch` together with the other ranks. After each step all ranks' loaders have
    /// the same [`state`](crate::DataLoader::state).
    ///
    /// | Item | Means |
    /// |---|---|
    /// | `Ok(Some(batch))` | This rank's batch for a step |
    /// | `Ok(None)` | A step for which only other ranks have a batch: this one's epoch has ended, or its batch was skipped or has failed. Average the gradients as in any step, with 0 samples |
    /// | An `Err` of the kind [`Cancelled`](ErrorKind::Cancelled) | The ranks are [interrupted](Self::is_interrupted). All get this as their last item, before they take another batch |
    /// | Another `Err` | This rank's batch has failed, which is no step, or the group has [failed](Self#failures), which ends the epoch |
    pub fn in_step<B>(&self, epoch: Epoch<B>) -> InStep<'_, B> {
        if self.in_step_catches_signals {
            self.catch_signals();
        }
        InStep { group: self, epoch: Some(epoch), has_failed: false }
    }
}

impl<B: Send + 'static> Iterator for InStep<'_, B> {
    type Item = Result<Option<B>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let epoch = self.epoch.as_mut()?;
            // A rank whose batch has failed owes the others the step that they are already in.
            if !mem::take(&mut self.has_failed) && self.group.is_interrupted() {
                self.epoch = None;
                return Some(Err(
                    voxfeed_io::Error::new(ErrorKind::Cancelled, "interrupted").into()
                ));
            }
            let round = epoch.next_round();
            let has_round = round.is_some();
            let batch = match round.unwrap_or(Ok(None)) {
                Ok(batch) => batch,
                Err(error) => {
                    self.has_failed = true;
                    self.group.batch_failure.replace(Some(error.to_string()));
                    return Some(Err(error));
                }
            };
            self.group.batch_failure.take();

            let mut ranks = [has_round, batch.is_some()].map(f64::from);
            let agreed = self.group.begin("in_step", (), &mut ranks);
            let [with_round, with_batch] = ranks;
            if agreed.is_err() || with_round == 0.0 {
                self.epoch = None;
                return agreed.err().map(Err);
            }
            if with_batch > 0.0 {
                return Some(Ok(batch));
            }
        }
    }
}
