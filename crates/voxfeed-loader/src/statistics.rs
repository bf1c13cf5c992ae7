use std::{fmt, time::Duration};

use voxfeed_kernels::sample::PAGE_BYTES;
use voxfeed_ops::sampler::SamplerStatistics;

/// A wait below this share of the consumer's time is no bottleneck.
const NEGLIGIBLE_WAIT: f64 = 0.05;
/// From so many decodes of each chunk on, a larger cache would spare a third of them.
const MANY_DECODES: f64 = 1.5;
/// If no more than this share of what is decoded is used, locality pays.
const LITTLE_USED: f64 = 0.5;
/// A cache needs somewhat more than the bytes of its chunks.
const CACHE_MARGIN: f64 = 1.125;
/// With this share of hits, uploads no longer matter.
const FEW_UPLOADS: f64 = 0.9;
const MIB: f64 = (1 << 20) as f64;

enum Stage {
    Consumer,
    Reading,
    Device,
    Dataset,
    Prefetch,
}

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

    fn slowest_stage(&self) -> Option<Stage> {
        let elapsed = self.consumer_wait + self.consumer_work;
        let starved = elapsed.saturating_sub(self.reading + self.device);
        (self.batches > 0).then(|| {
            if self.wait_fraction() < NEGLIGIBLE_WAIT {
                Stage::Consumer
            } else if self.reading >= self.device.max(starved) {
                Stage::Reading
            } else if self.device >= starved {
                Stage::Device
            } else if self.describing + self.planning >= starved / 2 {
                Stage::Dataset
            } else {
                Stage::Prefetch
            }
        })
    }

    /// A sentence that names what limits the rate.
    pub fn bottleneck(&self) -> &'static str {
        match self.slowest_stage() {
            None => "No batch has been delivered.",
            Some(Stage::Consumer) => {
                "The consumer is the bottleneck: the loader keeps ahead of it."
            }
            Some(Stage::Reading) => "Reading is the bottleneck: the device waits for chunks.",
            Some(Stage::Device) => {
                "The device is the bottleneck: it is busy uploading, sampling and transforming."
            }
            Some(Stage::Dataset) => "The dataset is the bottleneck: describing samples takes long.",
            Some(Stage::Prefetch) => "Prefetch is the bottleneck: too few batches are under way.",
        }
    }

    /// A sentence that names the setting that would help most, if any would.
    pub fn advice(&self) -> Option<String> {
        let SamplerStatistics { decoded, brick_misses, bricks_ahead, brick_evictions, .. } =
            self.sampler;
        let loaded_bytes = (brick_misses + bricks_ahead) as f64 * PAGE_BYTES as f64;
        let loaded_share = loaded_bytes / decoded.bytes as f64;
        let decodes_again = decoded.per_chunk() >= MANY_DECODES;
        let replaces_bricks =
            2 * brick_evictions > brick_misses && self.brick_hit_rate() < FEW_UPLOADS;
        let setting = match self.slowest_stage()? {
            Stage::Consumer => return None,
            // On the CPU, decoding also slows the kernels.
            Stage::Device if decodes_again && loaded_share < 1.0 => self.larger_host_cache(),
            Stage::Reading if decodes_again => self.larger_host_cache(),
            Stage::Reading if loaded_share <= LITTLE_USED && decoded.decodes >= self.batches => {
                format!(
                    "locality (--locality), since only {:.0}% of what is decoded reaches the device; \
                 it changes the samples",
                    100.0 * loaded_share
                )
            }
            Stage::Reading => {
                "workers (--workers), or for remote data prefetch (--prefetch)".into()
            }
            Stage::Device if replaces_bricks => {
                "device_cache_bytes (--device-cache-size), since most uploads replace other bricks"
                    .into()
            }
            Stage::Device => return None,
            Stage::Dataset | Stage::Prefetch => {
                "prefetch (--prefetch), with prefetch_bytes (--prefetch-size) to match".into()
            }
        };
        Some(format!("To go faster, raise {setting}."))
    }

    fn larger_host_cache(&self) -> String {
        let decoded = self.sampler.decoded;
        let mib = (CACHE_MARGIN * decoded.bytes as f64 / decoded.per_chunk() / MIB).ceil();
        format!(
            "host_cache_bytes (--host-cache-size), since {mib} MiB would hold every chunk so far; \
             or else locality (--locality), which changes the samples"
        )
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
        let SamplerStatistics { decoded, brick_cache_bytes, chunk_cache_bytes, .. } = self.sampler;
        let [bricks, chunks] = [brick_cache_bytes, chunk_cache_bytes].map(|it| it as f64 / MIB);
        write!(f, "cache sizes: bricks {bricks:.0} MiB, chunks {chunks:.0} MiB")?;
        if decoded.decodes > 0 {
            write!(
                f,
                "; decoded {} chunks, {:.1} times each",
                decoded.chunks,
                decoded.per_chunk()
            )?;
        }
        writeln!(f)?;
        write!(f, "The consumer waited {wait:.1}% of the time. {}", self.bottleneck())?;
        self.advice().map_or(Ok(()), |advice| write!(f, "\n{advice}"))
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

    #[test]
    fn the_advice_for_slow_reading_follows_what_was_decoded_in_vain() {
        // Each chunk has 64 bricks.
        for (decodes, bricks, advice) in [
            (900, 14_400, "raise host_cache_bytes (--host-cache-size), since 225 MiB"),
            (104, 1664, "raise locality (--locality), since only 25%"),
            (100, 6400, "raise workers"),
        ] {
            let second = Duration::from_secs(1);
            let mut statistics = Statistics {
                batches: 1,
                consumer_wait: second,
                reading: second,
                ..Statistics::default()
            };
            let SamplerStatistics { decoded, brick_misses, .. } = &mut statistics.sampler;
            (decoded.decodes, decoded.chunks, decoded.bytes) = (decodes, 100, decodes << 21);
            *brick_misses = bricks;
            assert!(statistics.to_string().contains(advice), "{statistics}");
            statistics.consumer_work = 100 * second;
            assert_eq!(statistics.advice(), None);
        }
    }
}
