//! TIFF's LZW, after Funasaka, Nakano and Ito (2015). A cube takes a stream.
//!
//! Between two clear codes, a code's width depends only on its *slot*, which is its number there.
//! And entry `258 + i` of the dictionary is the string in slot `i`, plus the first byte of the string
//! in slot `i + 1`. So the codes are their own dictionary, and the cube decodes all of them at once.

use cubecl::prelude::*;

use super::streams::{CORRUPT, Extent, Method, StreamTable};
use crate::walk::cube;

const CLEAR: u32 = 256;
const END: u32 = 257;
const FIRST_ENTRY: u32 = 258;
/// The dictionary is full after these slots.
const DICTIONARY_SLOTS: u32 = 3840;
/// A stream may go on with a full dictionary. Its codes then take turns in the remaining slots.
const SLOTS: u32 = 4096;

/// The codes that are decoded together.
#[derive(CubeType)]
struct Round {
    first_slot: u32,
    /// The first code starts at this bit of this byte.
    byte: u32,
    bit: u32,
    input_end: u32,
}

/// Codes have 9 bits at first. Each further bit comes one code before the dictionary needs it.
#[cube]
fn bits_before(slot: u32) -> u32 {
    9 * slot + (slot.max(254) - 254) + (slot.max(766) - 766) + (slot.max(1790) - 1790)
}

/// Whether `code` is a byte, or an entry that exists when `slot` is decoded.
#[cube]
fn is_string(code: u32, slot: u32) -> bool {
    code != CLEAR && code != END && code < FIRST_ENTRY + slot
}

#[cube]
impl Round {
    fn bit_of(&self, slot: u32) -> u32 {
        self.bit + bits_before(slot) - bits_before(self.first_slot)
    }

    /// The code in `slot`, or the end code if the input has run out.
    fn code(&self, packed: &[u8], slot: u32) -> u32 {
        let (start, end) = (self.bit_of(slot), self.bit_of(slot + 1));
        let mut code = END.runtime();
        if self.byte + end.div_ceil(8) <= self.input_end {
            // A code lies in two bytes or three.
            let at = (self.byte + start / 8) as usize;
            let last = (self.byte + (end - 1) / 8) as usize;
            let window = ((packed[at] as u32) << 16)
                | ((packed[at + 1] as u32) << 8)
                | (packed[last] as u32);
            code = (window >> (24 - start % 8 - (end - start))) & ((1u32 << (end - start)) - 1);
        }
        code
    }

    /// Stores codes up to the first that is no string, or up to `limit`, and returns that slot.
    fn unpack(&self, packed: &[u8], codes: &mut [u32], limit: u32) -> u32 {
        let mut stop = limit;
        let mut slot = self.first_slot + cube::unit();
        while slot < stop {
            let code = self.code(packed, slot);
            codes[slot as usize] = code;
            if !is_string(code, slot) {
                stop = slot;
            }
            slot += cube::size();
        }
        cube::least::<u32>(stop)
    }
}

/// Gives each slot's string its first byte, and above that its length.
#[cube]
fn measure(codes: &[u32], strings: &mut [u32], first_slot: u32, count: u32) {
    for number in cube::share(count) {
        let slot = (first_slot + number) as usize;
        let mut code = codes[slot];
        let mut len = 1u32;
        // An entry leads to an earlier slot, so this ends.
        while code >= FIRST_ENTRY {
            code = codes[(code - FIRST_ENTRY) as usize];
            len += 1;
        }
        strings[slot] = (len << 8) | code;
    }
}

/// Replaces each length with the string's end in the round's bytes, of which there are under 2^23.
/// Returns their number.
#[cube]
fn line_up(strings: &mut [u32], first_slot: u32, count: u32) -> u32 {
    let stretch = count.div_ceil(cube::size());
    let first = first_slot + (cube::unit() * stretch).min(count);
    let end = (first + stretch).min(first_slot + count);
    let mut own = 0u32;
    for slot in first..end {
        own += strings[slot as usize] >> 8;
    }
    let mut position = cube::sum_before::<u32>(own);
    for slot in first..end {
        let string = strings[slot as usize];
        position += string >> 8;
        strings[slot as usize] = (position << 8) | (string & 255);
    }
    cube::sum::<u32>(own)
}

/// Writes the string in `slot`, from its end to its start, but none of it at or past `limit`.
#[cube]
fn spell(codes: &[u32], strings: &[u32], slot: u32, bytes: &mut [u8], start: u32, limit: u32) {
    let mut at = start + (strings[slot as usize] >> 8) - 1;
    let mut code = codes[slot as usize];
    while code >= FIRST_ENTRY {
        let prefix = (code - FIRST_ENTRY) as usize;
        if at < limit {
            bytes[at as usize] = (strings[prefix + 1] & 255) as u8;
        }
        code = codes[prefix];
        at -= 1;
    }
    if at < limit {
        bytes[at as usize] = code as u8;
    }
}

/// Returns the stream's length. Every round consumes a code, so this ends.
#[cube]
fn decode_stream(
    packed: &[u8],
    extent: &Extent,
    bytes: &mut [u8],
    codes: &mut [u32],
    strings: &mut [u32],
) -> u32 {
    let mut byte = extent.input_start;
    let mut bit = 0u32;
    let mut first_slot = 0u32;
    let mut len = 0u32;
    // `CORRUPT` ends it too.
    while len < extent.room {
        let round = Round { first_slot, byte, bit, input_end: extent.input_end };
        let last_slot = select(first_slot == 0, DICTIONARY_SLOTS, SLOTS);
        let limit = last_slot.min(first_slot + extent.room - len);
        let stop = round.unpack(packed, codes, limit);
        let count = stop - first_slot;

        measure(&*codes, strings, first_slot, count);
        cube::sync();
        let made = line_up(strings, first_slot, count);
        let (start, end) = (extent.output_start + len, extent.output_start + extent.room);
        for number in cube::share(count) {
            spell(&*codes, &*strings, first_slot + number, bytes, start, end);
        }
        // The next round overwrites the slots.
        cube::sync();

        len = (len + made).min(extent.room);
        let is_stopped = stop < limit;
        let code = round.code(packed, stop);
        let next = round.bit_of(stop + u32::cast_from(is_stopped));
        byte += next / 8;
        bit = next % 8;
        first_slot = select(is_stopped, 0u32, DICTIONARY_SLOTS);
        if is_stopped && code != CLEAR && len < extent.room {
            if code != END {
                len = CORRUPT;
            }
            break;
        }
    }
    len
}

#[cube]
fn decode_streams(
    packed: &[u8],
    streams: &mut StreamTable,
    bytes: &mut [u8],
    codes: &mut [u32],
    strings: &mut [u32],
) {
    for number in cube::tasks(streams.count) {
        if streams.has_method(number, Method::Lzw) {
            let len = decode_stream(packed, &streams.extent(number), bytes, codes, strings);
            if cube::unit() == 0 {
                streams.report(number, len);
            }
        }
    }
}

#[cube(launch_unchecked)]
pub(super) fn decode(packed: &[u8], streams: &mut StreamTable, bytes: &mut [u8]) {
    let (cube_size, slots) = (cube::size(), comptime!(SLOTS as usize));
    if comptime!(cube_size == 1) {
        let mut codes = Array::<u32>::new(slots);
        let mut strings = Array::<u32>::new(slots);
        decode_streams(packed, streams, bytes, codes.as_mut_slice(), strings.as_mut_slice());
    } else {
        let mut codes = Shared::<[u32]>::new_slice(slots);
        let mut strings = Shared::<[u32]>::new_slice(slots);
        decode_streams(packed, streams, bytes, codes.as_mut_slice(), strings.as_mut_slice());
    }
}
