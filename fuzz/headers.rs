//! An input is a byte that chooses one of `FORMATS`, and then that format's file.

#![no_main]

const FORMATS: [&str; 8] = ["a.nii", "a.hdr", "a.nrrd", "a.mha", "a.mrc", "a.h5", "a.zip", "a.jpg"];
/// The voxels of a detached header.
const DATA: &[u8] = &[7; 4096];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, file)) = input.split_first() else { return };
    let name = FORMATS[usize::from(choice) % FORMATS.len()];
    voxfeed_fuzz::open_and_read(name, [(name, file), ("a.img", DATA), ("a.raw", DATA)]);
});
