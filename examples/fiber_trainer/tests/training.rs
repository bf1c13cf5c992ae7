//! The trainer from end to end, on the device that `VOXFEED_TEST_DEVICE` names.

use std::{env, fs, path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

fn trainer(subcommand: &str, output: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fiber_trainer"));
    let device = env::var("VOXFEED_TEST_DEVICE").unwrap_or("cpu".into());
    command.args([subcommand, "--device", &device, "--output"]).arg(output);
    command
}

/// The validation error, and a straight line's.
fn errors(train: &mut Command, output: &Path) -> (f64, f64) {
    assert!(train.status().unwrap().success());
    let report: Value =
        serde_json::from_slice(&fs::read(output.join("report.json")).unwrap()).unwrap();
    let number = |name: &str| report[name].as_f64().unwrap();
    assert!(number("val_tips") >= 2000.0 && number("steps_per_second") > 0.0, "{report}");
    assert!((0.0..=1.0).contains(&number("data_wait_fraction")), "{report}");
    (number("val_error"), number("straight_line_error"))
}

#[test]
fn it_learns_the_phantom_and_validates_on_the_same_tips_for_every_seed() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    assert!(trainer("phantom", folder).args(["--size", "96"]).status().unwrap().success());
    let train = |steps, seed| {
        let inputs = ["--volume", "scroll.zarr", "--fibers", "fibers.nml"];
        errors(
            trainer("train", folder)
                .current_dir(folder)
                .args(inputs)
                .args(["--steps", steps, "--seed", seed]),
            folder,
        )
    };

    let (error, straight) = train("400", "1");
    assert!(error <= 0.7 * straight, "{error} against {straight}");
    assert!(fs::read(folder.join("fibers.png")).unwrap().starts_with(b"\x89PNG"));
    let (untrained, straight_again) = train("1", "2");
    assert_eq!(straight_again, straight);
    assert!(untrained > 0.9 * straight, "{untrained} against {straight}");
}

#[test]
#[ignore = "needs VOXFEED_REAL_DATA"]
fn the_tiny_preset_beats_a_straight_line_on_a_scroll_cube_it_never_saw() {
    let cubes = Path::new(&env::var_os("VOXFEED_REAL_DATA").unwrap()).join("scroll-fibers");
    let mut cubes: Vec<_> = cubes
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    cubes.sort();
    assert_eq!(cubes.len(), 5);

    let output = TempDir::new().unwrap();
    let mut train = trainer("train", output.path());
    for cube in cubes {
        train
            .arg("--volume")
            .arg(cube.join("mask.zarr"))
            .arg("--fibers")
            .arg(cube.join("fibers.nml"));
    }
    let (error, straight) = errors(train.args(["--preset", "tiny"]), output.path());
    assert!(error <= 0.7 * straight, "{error} against {straight}");
}
