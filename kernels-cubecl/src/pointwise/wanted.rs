use crate::{Table, memory::table::Records};

/// The channels of a batch for which an [`Expression`](super::Expression) is worth computing.
#[derive(Clone, Debug)]
pub struct WantedChannels(pub(super) Records);

impl WantedChannels {
    /// `is_wanted` has an entry for each channel of each sample.
    pub fn new(table: &Table, is_wanted: impl IntoIterator<Item = bool>) -> Self {
        let flags = Vec::from_iter(is_wanted.into_iter().map(|it| it.then_some(())));
        Self(table.records(&flags, |()| []))
    }
}
