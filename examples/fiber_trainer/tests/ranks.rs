//! The trainer as several ranks. On the CPU that needs the feature `mpi`.

#[path = "../../../crates/voxfeed/tests/ranks/job.rs"]
mod job;
mod support;

use support::{Folder, PHANTOM};

#[test]
fn a_rank_that_cannot_reach_the_others_refuses_to_run() {
    let folder = Folder::with_phantom(48);
    let mut train =
        folder.command(&format!("train {PHANTOM} --output run --device cpu --rank-timeout 1"));
    let output = train
        .envs([("PMI_RANK", "0"), ("PMI_SIZE", "2"), ("MPI_LOCALNRANKS", "2")])
        .output()
        .unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    let cause =
        if cfg!(feature = "mpi") { "rank 1 of 2 did not come within 1s" } else { "feature `mpi`" };
    assert!(output.status.code() == Some(1) && message.contains(cause), "{message}");
    assert!(!folder.0.path().join("run/checkpoint.zip").exists());
}

mod several_ranks {
    use std::{fs, io::Cursor, process::Command};

    use serde_json::Value;
    use zip::ZipArchive;

    use super::{job::Job, *};

    impl Folder {
        fn job(&self, ranks: u32, line: &str) -> Job {
            Job::start(ranks, &self.command(line))
        }

        /// Starts two ranks, and waits until they have saved a checkpoint in `output`.
        fn job_under_way(&self, line: &str, output: &str) -> Job {
            let mut job = self.job(2, &format!("{line} --output {output}"));
            job.wait_until(|_| self.0.path().join(output).join("checkpoint.zip").exists());
            job
        }

        fn reported(&self, output: &str, field: &str) -> f64 {
            self.number(&format!("{output}/report.json"), &format!("/{field}"))
        }

        /// How many tips all ranks together have trained on.
        fn tips_taken(&self, output: &str) -> u64 {
            let mut archive =
                ZipArchive::new(Cursor::new(self.read(&format!("{output}/checkpoint.zip"))))
                    .unwrap();
            let run: Value = serde_json::from_reader(archive.by_name("run.json").unwrap()).unwrap();
            run["loader"]["cursor"].as_u64().unwrap()
        }

        #[track_caller]
        fn ends_alike(&self, outputs: [&str; 2]) {
            let [one, other] = outputs.map(|output| self.reported(output, "val_error"));
            println!("val_error of {outputs:?}: {one} and {other}");
            assert!((one - other).abs() < 0.001);
            // Halving is exact, and a sum of two has no order.
            let [one, other] = outputs.map(|output| self.read(&format!("{output}/model.bpk")));
            assert!(one == other);
            assert_eq!(self.tips_taken(outputs[0]), self.tips_taken(outputs[1]));
        }

        #[track_caller]
        fn has_equal_weights_on(&self, ranks: f64, output: &str) {
            assert_eq!(
                ["ranks", "ranks_with_equal_weights"].map(|it| self.reported(output, it)),
                [ranks; 2]
            );
        }
    }

    #[test]
    #[ignore = "needs MPI or NCCL"]
    fn two_ranks_end_as_one_process_that_accumulates_two_batches() {
        let folder = Folder::with_phantom(96);
        // An odd number of batches, so that the ranks' shares differ.
        let train = format!("train {PHANTOM} --preset tiny --steps 60 --val-tips 2576");
        folder.run(&format!("{train} --output one --accumulate 2"));
        let outputs = folder.job(2, &format!("{train} --output two")).succeeds();

        folder.ends_alike(["one", "two"]);
        folder.has_equal_weights_on(2.0, "two");
        assert_eq!(folder.reported("two", "val_tips"), folder.reported("one", "val_tips"));
        let [one, two] = ["one", "two"].map(|it| folder.reported(it, "straight_line_error"));
        assert!((one - two).abs() < 1e-9);
        assert!(outputs[0].contains("validation error") && outputs[1].is_empty(), "{outputs:?}");
        let files = |output| folder.0.path().join(output).read_dir().unwrap().count();
        assert_eq!(files("two"), files("one"));
        assert_eq!(folder.text("two/metrics.csv").lines().count(), 61);
    }

    #[test]
    #[ignore = "needs MPI or NCCL"]
    fn a_run_that_loses_a_rank_resumes_on_one_or_three() {
        let folder = Folder::with_phantom(96);
        let train = format!("train {PHANTOM} --steps 60 --val-tips 32 --checkpoint-every 20");
        folder.run(&format!("{train} --output whole --accumulate 2"));

        for (lost, output) in [(1, "on_one"), (0, "on_three")] {
            let job = folder.job_under_way(&train, output);
            let file = folder.0.path().join(output).join("checkpoint.zip");
            let saved_at = || file.metadata().unwrap().modified().unwrap();
            let before = saved_at();
            job.signal(lost, "KILL");
            let survivor = &job.finish()[1 - lost as usize];
            let names_the_cause = survivor.output.contains(&format!("error: rank {lost} on "));
            assert!(names_the_cause && survivor.status == Some(1), "{survivor:?}");
            assert_eq!(saved_at() > before, lost != 0, "a rank 0 that survives saves once more");
        }

        folder.refuses(
            &format!("{train} --output on_one --resume --accumulate 3"),
            "another --accumulate",
        );
        folder.run(&format!("{train} --output on_one --resume --accumulate 2"));
        folder.ends_alike(["whole", "on_one"]);

        let done = folder.tips_taken("on_three") / 32;
        let outputs = folder.job(3, &format!("{train} --output on_three --resume")).succeeds();
        assert!(
            outputs[0].contains(&format!("after step {done}."))
                && outputs[0].contains("from 2 to 3")
        );
        assert_eq!(folder.tips_taken("on_three"), done * 32 + (60 - done) * 48);
        folder.has_equal_weights_on(3.0, "on_three");
        // Rank 2 has no batch to validate.
        assert_eq!(folder.reported("on_three", "val_tips"), folder.reported("whole", "val_tips"));
    }

    #[test]
    #[ignore = "needs MPI or NCCL"]
    fn ctrl_c_on_one_rank_saves_and_stops_all() {
        let folder = Folder::with_phantom(96);
        let train = format!("train {PHANTOM} --steps 60 --val-tips 32 --checkpoint-every 5");
        folder.run(&format!("{train} --output whole --accumulate 2"));

        let job = folder.job_under_way(&train, "stopped");
        job.signal(1, "INT");
        let endings = job.finish();
        let saved = format!("Saved after step {} of 60", folder.tips_taken("stopped") / 32);
        assert!(endings[0].output.contains(&saved) && endings[1].output.is_empty(), "{endings:?}");
        assert!(endings.iter().flat_map(|it| it.status).eq([130; 2]), "{endings:?}");

        folder.job(2, &format!("{train} --output stopped --resume")).succeeds();
        folder.ends_alike(["whole", "stopped"]);
    }

    #[test]
    #[ignore = "needs MPI or NCCL"]
    fn every_rank_names_the_failure_of_one() {
        let folder = Folder::with_phantom(48);
        fs::create_dir(folder.0.path().join("run")).unwrap();
        fs::write(folder.0.path().join("run/checkpoint.zip"), "no archive").unwrap();
        let endings = folder.job(2, &format!("train {PHANTOM} --output run --resume")).finish();
        assert!(
            endings.iter().all(|it| it.output.contains("cannot read the checkpoint")),
            "{endings:?}"
        );
        assert!(endings[1].output.contains("rank 0 on "), "{endings:?}");
    }

    #[test]
    #[ignore = "needs MPI or NCCL"]
    fn ranks_with_different_copies_of_the_data_are_refused() {
        let folder = Folder::new();
        folder.run("phantom --size 48 --output copy0");
        folder.run("phantom --size 48 --seed 1 --output copy1");
        let train = folder.command(&format!("train {PHANTOM} --output ../run --steps 1"));
        let mut in_own_copy = Command::new("sh");
        in_own_copy.args(["-c", r#"cd copy${RANK:-$OMPI_COMM_WORLD_RANK} && exec "$0" "$@""#]);
        in_own_copy.arg(train.get_program()).args(train.get_args()).current_dir(&folder.0);
        let endings = Job::start(2, &in_own_copy).finish();
        assert!(
            endings.iter().all(|it| it.output.contains("rank 0 has other volumes")),
            "{endings:?}"
        );
        assert!(!folder.0.path().join("run/checkpoint.zip").exists());
    }
}
