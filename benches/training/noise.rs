//! Random data that is quick to make at any size, and that the peer can make too.

use burn::tensor::{DType, TensorData};
use rand::RngExt;
use rand_distr::StandardNormal;
use voxfeed::Seed;

/// Primes, so that no repeat lines up with an array's axes or with another noise.
const PERIODS: [usize; 3] = [262_139, 262_133, 262_127];

/// Normally distributed numbers that repeat.
pub struct Noise(Vec<f32>);

impl Noise {
    /// Three independent ones.
    pub fn three() -> [Self; 3] {
        let mut rng = Seed::new(0).rng();
        PERIODS.map(|len| Self((0..len).map(|_| rng.sample(StandardNormal)).collect()))
    }

    pub fn period(&self) -> &[f32] {
        &self.0
    }

    /// The bytes of the first `len` numbers, rounded to `dtype`.
    pub fn bytes(&self, len: usize, dtype: DType) -> Vec<u8> {
        let period = TensorData::from(self.period()).convert_dtype(dtype);
        let mut bytes = period.as_bytes().repeat(len.div_ceil(self.0.len()));
        bytes.truncate(len * dtype.size());
        bytes
    }
}
