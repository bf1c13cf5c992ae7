//! An input is the files of `FILES`, in that order, each ended by `SEPARATOR`. Empty ones are absent.

#![no_main]

const FILES: [&str; 4] =
    ["s0/attributes.json", "s0/0/0/0", "attributes.json", "s1/attributes.json"];
/// No JSON holds it, and few small blocks do.
const SEPARATOR: u8 = 0xf7;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let files = FILES.into_iter().zip(input.split(|&byte| byte == SEPARATOR));
    voxfeed_fuzz::open_and_read("", files.filter(|(_, contents)| !contents.is_empty()));
});
