//! LZ4 blocks, and stored bytes. A plane takes a stream: each unit reads every token, and they
//! share the copying.

use cubecl::prelude::*;

use super::streams::{CORRUPT, Extent, Method, StreamTable};
use crate::walk::plane;

/// A token's half holds a length, unless it has this value.
const EXTENDED: u32 = 15;
const LEAST_MATCH: u32 = 4;

/// A length that starts as `half` and may go on at `start`, and where it ends. It is [`CORRUPT`] if it
/// exceeds `most`, or if the input ends first.
#[cube]
fn length(packed: &[u8], start: u32, end: u32, half: u32, most: u32) -> (u32, u32) {
    let mut cursor = start;
    let mut len = half;
    let mut goes_on = half == EXTENDED;
    while goes_on && cursor < end && len <= most {
        let byte = packed[cursor as usize] as u32;
        cursor += 1;
        len += byte;
        goes_on = byte == 255;
    }
    (select(goes_on || len > most, CORRUPT, len), cursor)
}

#[cube]
fn copy(packed: &[u8], from: u32, bytes: &mut [u8], to: u32, len: u32) {
    for step in plane::share(len) {
        bytes[(to + step) as usize] = packed[(from + step) as usize];
    }
}

/// A match that overlaps itself repeats its first `distance` bytes, so units read only older bytes.
#[cube]
fn repeat(bytes: &mut [u8], to: u32, distance: u32, len: u32) {
    plane::sync();
    let from = to - distance;
    if len <= distance {
        for step in plane::share(len) {
            bytes[(to + step) as usize] = bytes[(from + step) as usize];
        }
    } else {
        for step in plane::share(len) {
            bytes[(to + step) as usize] = bytes[(from + step % distance) as usize];
        }
    }
}

/// Returns the block's length. Every turn consumes a token, so this ends.
#[cube]
fn decode_block(packed: &[u8], extent: &Extent, bytes: &mut [u8]) -> u32 {
    let end = extent.input_end;
    let mut cursor = extent.input_start;
    let mut len = 0u32;
    let mut outcome = CORRUPT.runtime();
    while cursor < end {
        let token = packed[cursor as usize] as u32;
        let (literals, first) = length(packed, cursor + 1, end, token >> 4, extent.room - len);
        cursor = first;
        if literals > end - cursor {
            break;
        }
        copy(packed, cursor, bytes, extent.output_start + len, literals);
        cursor += literals;
        len += literals;
        if end - cursor < 2 {
            // A block ends with literals.
            outcome = select(cursor == end, len, CORRUPT);
            break;
        }

        let distance =
            (packed[cursor as usize] as u32) | ((packed[cursor as usize + 1] as u32) << 8);
        let room = extent.room - len;
        let (extra, next) = length(packed, cursor + 2, end, token & 15, room);
        cursor = next;
        if distance == 0 || distance > len || extra.min(room) + LEAST_MATCH > room {
            break;
        }
        repeat(bytes, extent.output_start + len, distance, extra + LEAST_MATCH);
        len += extra + LEAST_MATCH;
    }
    outcome
}

#[cube]
fn copy_stored(packed: &[u8], extent: &Extent, bytes: &mut [u8]) -> u32 {
    let len = extent.input_end - extent.input_start;
    copy(packed, extent.input_start, bytes, extent.output_start, len.min(extent.room));
    select(len <= extent.room, len, CORRUPT)
}

#[cube(launch_unchecked)]
pub(super) fn decode(packed: &[u8], streams: &mut StreamTable, bytes: &mut [u8]) {
    for number in plane::tasks(streams.count) {
        if !streams.has_method(number, Method::Lzw) {
            let extent = streams.extent(number);
            let len = if streams.has_method(number, Method::Lz4) {
                decode_block(packed, &extent, bytes)
            } else {
                copy_stored(packed, &extent, bytes)
            };
            if plane::unit() == 0 {
                streams.report(number, len);
            }
        }
    }
}
