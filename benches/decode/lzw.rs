//! TIFF's LZW, as libtiff writes it.
//!
//! weezl clears its dictionary a few codes later than the standard says, and nvTIFF misreads that.

use rustc_hash::FxHashMap;

const CLEAR: u32 = 256;
const END: u32 = 257;
const FIRST_ENTRY: u32 = 258;
const CLEAR_AT: u32 = 4094;

/// `bytes` must not be empty.
pub fn encode(bytes: &[u8]) -> Vec<u8> {
    let (mut packed, mut bits, mut pending) = (Vec::new(), 0u32, 0);
    // A code is as wide as the dictionary's next entry.
    let mut put = |code: u32, next: u32| {
        let width = next.ilog2() + 1;
        (bits, pending) = (bits << width | code, pending + width);
        while pending >= 8 {
            pending -= 8;
            packed.push((bits >> pending) as u8);
        }
    };
    let (mut entries, mut next, mut prefix) = (FxHashMap::default(), FIRST_ENTRY, bytes[0].into());
    put(CLEAR, next);
    for &byte in &bytes[1..] {
        let entry = *entries.entry((prefix, byte)).or_insert(next);
        if entry < next {
            prefix = entry;
            continue;
        }
        put(prefix, next);
        (prefix, next) = (byte.into(), next + 1);
        if next == CLEAR_AT {
            put(CLEAR, next);
            entries.clear();
            next = FIRST_ENTRY;
        }
    }
    put(prefix, next);
    put(END, next + 1);
    packed.extend((pending > 0).then(|| (bits << (8 - pending)) as u8));
    packed
}
