//! How many batches an iterator describes beyond those that it prefetches.
//!
//! Once most chunks are in a cache, a few batches lack too few of them to keep the workers or the
//! network busy, and each chunk stalls the loader for as long as it takes. The order is known, so
//! the chunks of later batches are loaded in the meantime. Those batches take no device memory yet.

/// The most batches that are described ahead.
pub(crate) const MAX_BATCHES: usize = 60;
/// So many are added with each delivered batch, so that the first batches do not wait for the rest.
const STEP: usize = 4;
/// Looking ahead costs the device thread some time, and ends after so many batches without a decode.
const PATIENCE: usize = 256;

pub(super) struct Lookahead {
    pub batches: usize,
    decodes: u64,
    patience: usize,
}

impl Lookahead {
    /// For a reader that has done so many `decodes` before this iterator.
    pub fn new(decodes: u64) -> Self {
        Self { batches: 0, decodes, patience: 0 }
    }

    /// Follows a delivered batch. The reader has done so many `decodes` by now, and the batch's
    /// description `is_light` if many such fit in memory.
    pub fn note(&mut self, decodes: u64, is_light: bool) {
        self.patience =
            if decodes > self.decodes { PATIENCE } else { self.patience.saturating_sub(1) };
        self.decodes = decodes;
        let goes_on = is_light && self.patience > 0;
        self.batches = if goes_on { MAX_BATCHES.min(self.batches + STEP) } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_lasts_while_chunks_are_decoded_and_descriptions_are_light() {
        let mut lookahead = Lookahead::new(2);
        let mut after = |batches, decodes, is_light| {
            (0..batches).for_each(|_| lookahead.note(decodes, is_light));
            lookahead.batches
        };
        assert_eq!(after(9, 2, true), 0);
        assert_eq!([after(1, 5, true), after(99, 5, true)], [STEP, MAX_BATCHES]);
        assert_eq!(after(PATIENCE, 5, true), 0);
        assert_eq!([after(1, 6, true), after(1, 7, false)], [STEP, 0]);
    }
}
