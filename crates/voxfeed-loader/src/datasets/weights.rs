use rand::RngExt;
use voxfeed_ops::SampleRng;

/// Draws numbers in proportion to their weights. `rand` is not used for this, so that a seed draws
/// the same in every release.
#[derive(Clone, Debug, Default)]
pub(super) struct Weights {
    running_totals: Vec<f64>,
}

impl Weights {
    pub fn push(&mut self, weight: f64) {
        self.running_totals.push(self.total() + weight);
    }

    pub fn total(&self) -> f64 {
        self.running_totals.last().copied().unwrap_or(0.0)
    }

    /// Draws a number. The total must be positive.
    pub fn draw(&self, rng: &mut SampleRng) -> usize {
        let point = rng.random::<f64>() * self.total();
        self.running_totals.partition_point(|&total| total <= point && total < self.total())
    }

    pub fn is_zero(&self, number: usize) -> bool {
        let before = self.running_totals[..number].last().copied().unwrap_or(0.0);
        self.running_totals[number] == before
    }

    pub fn running_totals(&self) -> impl Iterator<Item = f64> {
        self.running_totals.iter().copied()
    }
}

impl FromIterator<f64> for Weights {
    fn from_iter<I: IntoIterator<Item = f64>>(weights: I) -> Self {
        let mut this = Self::default();
        weights.into_iter().for_each(|weight| this.push(weight));
        this
    }
}
