use rand::SeedableRng;
use xxhash_rust::xxh3::xxh3_64;

/// The generator of one sample. Its stream is the same on every platform.
pub type SampleRng = rand::rngs::Xoshiro256PlusPlus;

/// A node in a tree of seeds. Everything random is a pure function of its path in that tree.
///
/// ```
/// # use voxfeed_ops as voxfeed;
/// use voxfeed::Seed;
///
/// let (epoch, index) = (3, 41);
/// let sample = Seed::new(7).child(epoch).child(index);
/// assert_ne!(sample, Seed::new(7).child(index).child(epoch));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Seed(u64);

impl Seed {
    /// The root of a tree of seeds.
    pub const fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A seed that is unrelated to this one and to its other children.
    #[must_use]
    pub fn child(self, number: u64) -> Self {
        Self(xxh3_64([self.0.to_le_bytes(), number.to_le_bytes()].as_flattened()))
    }

    /// The seed's 64 bits.
    pub const fn bits(self) -> u64 {
        self.0
    }

    /// A generator that starts from this seed.
    pub fn rng(self) -> SampleRng {
        SampleRng::seed_from_u64(self.0)
    }
}
