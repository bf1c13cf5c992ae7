//! Counts how often chunks are decoded.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
};

/// Up to so many distinct chunks are counted exactly. More are estimated to about 1%.
const MAX_SAMPLED: usize = 1 << 15;

/// How much a reader has decoded on the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodeCounts {
    /// How often any chunk was decoded.
    pub decodes: u64,
    /// How many different chunks those were. Beyond 32,768 this is an estimate.
    pub chunks: u64,
    /// The bytes that all decodes gave.
    pub bytes: u64,
}

impl DecodeCounts {
    /// How often each chunk was decoded, on average. It is 1 if the caches kept them all.
    pub fn per_chunk(&self) -> f64 {
        self.decodes as f64 / self.chunks.max(1) as f64
    }
}

/// Counts distinct chunks in bounded memory, by keeping those whose hash ends in `level` zeros.
#[derive(Default)]
pub(super) struct DecodeCounter {
    counts: DecodeCounts,
    sampled: HashSet<u64>,
    level: u32,
}

impl DecodeCounter {
    pub fn note(&mut self, chunk: impl Hash, bytes: usize) {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(chunk);
        if hash.trailing_zeros() >= self.level {
            self.sampled.insert(hash);
        }
        if self.sampled.len() > MAX_SAMPLED {
            self.level += 1;
            self.sampled.retain(|hash| hash.trailing_zeros() >= self.level);
        }
        self.counts.decodes += 1;
        self.counts.bytes += bytes as u64;
    }

    pub fn counts(&self) -> DecodeCounts {
        let chunks = ((self.sampled.len() as u64) << self.level).min(self.counts.decodes);
        DecodeCounts { chunks, ..self.counts }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thrice(chunks: u64) -> DecodeCounter {
        let mut counter = DecodeCounter::default();
        (0..3 * chunks).for_each(|number| counter.note(number % chunks, 10));
        counter
    }

    #[test]
    fn few_chunks_are_counted_exactly_and_many_in_bounded_memory() {
        assert_eq!(thrice(100).counts(), DecodeCounts { decodes: 300, chunks: 100, bytes: 3000 });
        let many = thrice(200_000);
        assert!(many.sampled.len() <= MAX_SAMPLED);
        assert!((many.counts().per_chunk() - 3.0).abs() < 0.06, "{:?}", many.counts());
    }
}
