//! An input is a Blosc chunk, whose streams are listed for the device.

#![no_main]

#[allow(dead_code, reason = "nothing is launched")]
#[path = "../crates/voxfeed-ops/src/sampler/decode/frame.rs"]
mod frame;

use voxfeed_io::compressed::DeviceCompression;

const ROOM: usize = 1 << 16;

libfuzzer_sys::fuzz_target!(|chunk: &[u8]| {
    let Ok(streams) = frame::Streams::find(DeviceCompression::Blosc, chunk, ROOM) else { return };
    assert!(streams.list.iter().all(|(_, input, _)| chunk.get(input.clone()).is_some()));
    assert!(streams.list.iter().map(|(.., room)| room).sum::<usize>() <= ROOM);
});
