//! An input is the files of `FILES`, in that order, each ended by `SEPARATOR`. Empty ones are absent.

#![no_main]

const FILES: [&str; 7] =
    ["zarr.json", "c/0/0/0", ".zarray", "0.0.0", ".zattrs", "0/.zarray", "0/zarr.json"];
/// No JSON holds it, and few small chunks do.
const SEPARATOR: u8 = 0xf7;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let files = FILES.into_iter().zip(input.split(|&byte| byte == SEPARATOR));
    voxfeed_fuzz::open_and_read("", files.filter(|(_, contents)| !contents.is_empty()));
});
