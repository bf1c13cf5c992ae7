//! `VOXFEED_TEST_BOUNDS=1` catches kernels that go out of bounds.
//!
//! The variable is read once, and a stray write aborts. So each test runs again in a process of its own.

use std::{env, process::Command, thread};

use voxfeed::{
    cubecl::{self, prelude::*},
    kernels::{
        DeviceArray,
        walk::{items, spread},
    },
};

use crate::support::device;

const IS_CHILD: &str = "VOXFEED_TEST_CHILD";

/// Runs `test` with guards, and gives its standard error if it failed. In that run it gives `None`.
fn guarded(test: impl FnOnce()) -> Option<Result<(), String>> {
    if env::var_os(IS_CHILD).is_some() {
        test();
        return None;
    }
    let child = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .envs([(IS_CHILD, "1"), ("VOXFEED_TEST_BOUNDS", "1")])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains("running 1 test"));
    Some(if child.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&child.stderr).into())
    })
}

#[cube(launch_unchecked)]
fn copy(input: &[u32], output: &mut [u32], skipped: u32, len: u32) {
    for at in items(len) {
        output[at as usize] = input[(skipped + at) as usize];
    }
}

/// Copies `len` values of a list of three to another such, from the one after `skipped` on.
fn copied(skipped: u32, len: u32) -> Vec<u32> {
    let client = device().client();
    let input = DeviceArray::upload_list(&client, &[1, 2, 3]).unwrap();
    let (output, (cubes, units)) = (input.empty_like().unwrap(), spread(&client, len as usize));
    // SAFETY: it runs only with guards, which belong to the allocations and hold the stray element.
    unsafe {
        copy::launch_unchecked(&client, cubes, units, input.arg(), output.arg(), skipped, len)
    }
    output.to_vec().unwrap()
}

#[test]
fn a_kernel_within_its_bounds_passes() {
    let Some(outcome) = guarded(|| assert_eq!(copied(0, 3), [1, 2, 3])) else { return };
    assert_eq!(outcome, Ok(()));
}

#[test]
fn a_write_past_the_end_aborts_even_if_it_copies_another_guard() {
    let Some(outcome) = guarded(|| assert_eq!(copied(0, 4), [1, 2, 3])) else { return };
    let report = outcome.unwrap_err();
    assert!(report.contains("out of bounds, at byte 12 of a buffer of 12 bytes"), "{report}");
}

#[test]
fn a_read_past_the_end_and_an_element_that_is_never_written_are_poison() {
    let Some(outcome) = guarded(|| {
        let [last, stray, unwritten] = copied(2, 2)[..] else { panic!("there are three") };
        assert_eq!(last, 3);
        assert!(
            [stray, unwritten].iter().all(|&bits| (1e30..1e37).contains(&f32::from_bits(bits)))
        );
    }) else {
        return;
    };
    assert_eq!(outcome, Ok(()));
}
