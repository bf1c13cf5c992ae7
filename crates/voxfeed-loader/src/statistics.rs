use std::{fmt, time::Duration};

use voxfeed_ops::sampler::SamplerStatistics;

/// A wait below this share of the consumer's time is no bottleneck.
const NEGLIGIBLE_WAIT: f64 = 0.05;

/// What a loader has done since it was built. It prints as a short report.
///
/// The stages overlap, and several batches are described at once, so the times do not add up.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// The number of batches that were delivered.
    pub batches: u64,
    /// The number of samples in those batches.
    pub samples: u64,
    /// The number of samples that failed and were skipped.
    pub skipped: u64,
    /// The consumer's time waiting for a batch.
    pub consumer_wait: Duration,
    /// The consumer's time between taking a batch and asking for the next.
    pub consumer_work: Duration,
    /// Time in the dataset's code, with its probes.
    pub describing: Duration,
    /// Time finding the bricks that crops touch.
    pub planning: Duration,
    /// The device thread's time waiting for bricks to be read and decoded.
    pub reading: Duration,
    /// The device thread's time uploading, sampling and transforming, or the wait for the device if
    /// that is longer.
    pub device: Duration,
    /// The hits and misses of the caches, and the bytes fetched.
    pub sampler: SamplerStatistics,
}

impl Statistics {
    /// The share of the consumer's time that it spent waiting.
    pub fn wait_fraction(&self) -> f64 {
        share(self.consumer_wait.as_secs_f64(), self.consumer_work.as_secs_f64())
    }

    /// The share of bricks that were already on the device.
    pub fn brick_hit_rate(&self) -> f64 {
        share(self.sampler.brick_hits as f64, self.sampler.brick_misses as f64)
    }

    /// The share of compressed or remote chunks that were already decoded in host memory.
    pub fn chunk_hit_rate(&self) -> f64 {
        share(self.sampler.chunks.hits as f64, self.sampler.chunks.misses as f64)
    }

    /// A sentence that names what limits the rate.
    pub fn bottleneck(&self) -> &'static str {
        let elapsed = self.consumer_wait + self.consumer_work;
        let starved = elapsed.saturating_sub(self.reading + self.device);
        if self.batches == 0 {
            "No batch has been delivered."
        } else if self.wait_fraction() < NEGLIGIBLE_WAIT {
            "The consumer is the bottleneck: the loader keeps ahead of it."
        } else if self.reading >= self.device.max(starved) {
            "Reading is the bottleneck: try more workers or prefetch, larger caches, or locality."
        } else if self.device >= starved {
            "The device is the bottleneck: it is busy uploading, sampling and transforming."
        } else if self.describing + self.planning >= starved / 2 {
            "The dataset is the bottleneck: make it faster, or describe more at once with prefetch."
        } else {
            "Prefetch is the bottleneck: too few batches are under way; raise it, or its bytes."
        }
    }
}

fn share(part: f64, rest: f64) -> f64 {
    if part == 0.0 { 0.0 } else { part / (part + rest) }
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { samples, batches, skipped, .. } = *self;
        let per_batch = |time: Duration| 1e3 * time.as_secs_f64() / batches.max(1) as f64;
        let [describing, planning, reading, device] =
            [self.describing, self.planning, self.reading, self.device].map(per_batch);
        let [wait, bricks, chunks] =
            [self.wait_fraction(), self.brick_hit_rate(), self.chunk_hit_rate()].map(|x| 100.0 * x);
        let fetched = self.sampler.fetched_bytes as f64 / 1e6;
        writeln!(f, "{samples} samples in {batches} batches, {skipped} skipped")?;
        writeln!(
            f,
            "ms per batch: describing {describing:.2}, planning {planning:.2}, \
             reading {reading:.2}, device {device:.2}"
        )?;
        writeln!(
            f,
            "cache hits: bricks {bricks:.0}%, chunks {chunks:.0}%; fetched {fetched:.1} MB"
        )?;
        write!(f, "The consumer waited {wait:.1}% of the time. {}", self.bottleneck())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stage_that_fills_the_wait_is_named() {
        for (milliseconds, name) in [
            ([1, 99, 5, 40, 40], "The consumer"),
            ([90, 10, 5, 80, 15], "Reading"),
            ([90, 10, 5, 15, 80], "The device"),
            ([90, 10, 300, 5, 5], "The dataset"),
            ([40, 60, 1, 20, 20], "Prefetch"),
        ] {
            let [consumer_wait, consumer_work, describing, reading, device] =
                milliseconds.map(Duration::from_millis);
            let statistics = Statistics {
                batches: 1,
                consumer_wait,
                consumer_work,
                describing,
                reading,
                device,
                ..Statistics::default()
            };
            assert!(statistics.bottleneck().starts_with(name), "{statistics}");
        }
    }
}
