//! An input is a TIFF file.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| voxfeed_fuzz::open_and_read("a.tif", [("a.tif", file)]));
