//! A prediction that is broken off, or shared among ranks. tests/python kills `voxfeed apply`.

use std::os::unix::fs::FileExt;

use voxfeed::{Completion, ErrorKind, Shard};

use super::*;

/// An output of 2 × 3 × 3 shards in three levels.
struct Job {
    known: Known<u8>,
    folder: TempDir,
}

impl Job {
    fn new() -> Self {
        Self { known: Known::noise([70, 140, 150], 1), folder: TempDir::new().unwrap() }
    }

    fn tiles(&self) -> Prediction<'static> {
        Prediction::new(Case::new("ct", self.known.volume.clone()), [32; 3], [8; 3]).blend_bytes(1)
    }

    /// Runs a model that multiplies by `gain`. Gives the outcome, and the number of its batches.
    fn run(&self, tiles: Prediction, gain: f32) -> (voxfeed::Result<Completion>, usize) {
        let (path, mut batches) = (self.folder.path().join("out.zarr"), 0);
        let outcome = voxfeed::predict(tiles, path, &burn_device(), |batch| {
            batches += 1;
            Ok(batch.tensor::<5>("ct")? * gain)
        });
        (outcome, batches)
    }

    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        files_in(self.folder.path())
    }

    /// The files of a run that is not disturbed, and its number of batches.
    fn undisturbed(gain: f32) -> (BTreeMap<String, Vec<u8>>, usize) {
        let job = Self::new();
        let (outcome, batches) = job.run(job.tiles(), gain);
        assert_eq!(outcome.unwrap(), Completion::Whole);
        (job.files(), batches)
    }
}

#[test]
fn a_run_that_is_broken_off_keeps_the_earlier_output_and_resumes_to_the_same_bytes() {
    let (job, (expected, all)) = (Job::new(), Job::undisturbed(0.3));
    job.run(job.tiles(), 2.0).0.unwrap();
    let earlier = job.files();
    for share in [0.3, 0.6] {
        assert_eq!(
            job.run(job.tiles().progress(until(share)), 0.3).0.unwrap_err().kind(),
            ErrorKind::Cancelled
        );
        let output = files_in(&job.folder.path().join("out.zarr"));
        assert!(
            output
                .into_iter()
                .map(|(name, bytes)| (format!("out.zarr/{name}"), bytes))
                .eq(earlier.clone())
        );
    }
    let (outcome, batches) = job.run(job.tiles().batch_size(5), 0.3);
    assert_eq!(outcome.unwrap(), Completion::Whole);
    assert!(batches < all * 2 / 3, "{batches} of {all} batches were left");
    assert!(job.files() == expected);
}

#[test]
fn the_work_of_another_model_or_on_other_voxels_is_not_taken_up() {
    let (mut job, (expected, all)) = (Job::new(), Job::undisturbed(0.3));
    job.run(job.tiles().progress(until(0.6)), 0.31).0.unwrap_err();
    let right = std::mem::replace(&mut job.known, Known::noise([70, 140, 150], 1));
    job.known.voxels[0] ^= 1;
    job.known.volume = Volume::from_vec(&job.known.shape, job.known.voxels.clone()).unwrap();
    job.run(job.tiles().progress(until(0.6)), 0.3).0.unwrap_err();
    job.known = right;
    assert_eq!(job.run(job.tiles(), 0.3).1, all);
    assert!(job.files() == expected);
}

#[test]
fn a_model_that_gives_only_zeros_for_the_trial_is_not_taken_up() {
    let (job, (_, all)) = (Job::new(), Job::undisturbed(1.0));
    job.run(job.tiles().progress(until(0.8)), 0.0).0.unwrap_err();
    assert_eq!(job.run(job.tiles(), 0.0).1, all);
}

#[test]
fn an_input_that_changes_during_the_run_gives_no_output() {
    let folder = TempDir::new().unwrap();
    let [input, output] = ["in.nrrd", "out.zarr"].map(|name| folder.path().join(name));
    let header = "NRRD0004\ntype: uint8\ndimension: 2\nsizes: 40 40\nencoding: raw\n\n";
    fs::write(&input, [header.as_bytes(), &[1; 1600]].concat()).unwrap();
    let (file, mut batches) = (fs::File::options().write(true).open(&input).unwrap(), 0);
    let tiles = Prediction::new(Case::new("ct", Volume::open(&input).unwrap()), [8; 2], [0; 2]);
    let outcome = voxfeed::predict(tiles, &output, &burn_device(), |batch| {
        batches += 1;
        if batches == 3 {
            file.write_all_at(&[2; 1600], header.len() as u64)?;
        }
        Ok(batch.tensor::<4>("ct")?)
    });
    assert_fails_with(outcome, "in.nrrd: it changed while it was read");
    assert!(!output.exists());
}

#[test]
fn a_named_model_is_taken_up_whatever_it_gives() {
    let (job, (_, all)) = (Job::new(), Job::undisturbed(1.0));
    job.run(job.tiles().model_id("epoch 7").progress(until(0.8)), 1.0).0.unwrap_err();
    assert!(job.run(job.tiles().model_id("epoch 7"), 2.0).1 < all * 2 / 3);
}

#[test]
fn ranks_share_the_shards_and_the_last_to_end_names_the_output() {
    let (job, (expected, all)) = (Job::new(), Job::undisturbed(0.3));
    for (rank, completion) in
        [(2, Completion::OwnShare), (0, Completion::OwnShare), (1, Completion::Whole)]
    {
        assert!(!job.folder.path().join("out.zarr").exists());
        let (outcome, batches) = job.run(job.tiles().shard(Shard::new(rank, 3).unwrap()), 0.3);
        assert_eq!(outcome.unwrap(), completion);
        assert!(batches < all * 2 / 3, "rank {rank} had {batches} of {all} batches");
    }
    assert!(job.files() == expected);
    // A rank without a share, which comes late, leaves nothing.
    assert_eq!(
        job.run(job.tiles().shard(Shard::new(40, 41).unwrap()), 0.3).0.unwrap(),
        Completion::OwnShare
    );
    assert!(job.files() == expected && job.folder.path().read_dir().unwrap().count() == 1);
}
