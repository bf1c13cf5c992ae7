//! An input is a byte that picks one of `NAMES`, and then that file of the fiber trainer's.

#![no_main]

// The trainer is a program, so its sources are compiled in. This crate stands in for `voxfeed`,
// which would bring Burn.
extern crate self as voxfeed;

#[allow(dead_code, reason = "only reading is fuzzed")]
#[path = "../examples/fiber_trainer/src/annotation/mod.rs"]
mod annotation;
#[allow(dead_code, reason = "only reading is fuzzed")]
#[path = "../examples/fiber_trainer/src/fiber.rs"]
mod fiber;

use std::fs;

use tempfile::TempDir;
use voxfeed_io::Volume;
use voxfeed_ops::Seed;

const NAMES: [&str; 4] = ["a.nml", "a.json", "a.swc", "a.zip"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, file)) = input.split_first() else { return };
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(NAMES[usize::from(choice) % NAMES.len()]);
    fs::write(&path, file).unwrap();
    for tree in annotation::read(&path).into_iter().flatten() {
        for curve in fiber::Fiber::from_graph(&tree.nodes, tree.edges).both_ways() {
            assert!(curve.between(0.0, curve.length()).all(|point| point.is_finite()));
        }
    }
});
