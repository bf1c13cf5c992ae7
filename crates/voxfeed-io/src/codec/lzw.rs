//! TIFF's LZW.
//!
//! Each entry of the dictionary already lies in the output: it is one code's string and the byte
//! after it. So a code is a short copy, as in LZ4, and no chain of prefixes is followed.

const CLEAR: usize = 256;
const END: usize = 257;
const FIRST_ENTRY: usize = 258;
const CODES: usize = 4096;
/// Strings up to this long are copied as one vector, whose surplus later strings overwrite.
const VECTOR: usize = 16;

/// Narrow, so that a dictionary fits the first-level cache.
#[derive(Clone, Copy, Default)]
struct Entry {
    start: u32,
    len: u32,
}

/// At most `limit` bytes. As in libtiff, a full buffer ends the stream: many writers leave out the
/// end code, or pad.
pub(super) fn decode(bytes: &[u8], limit: usize) -> Result<Vec<u8>, &'static str> {
    // The single bytes follow the output, so that their codes are copies too.
    let alphabet = limit + VECTOR;
    u32::try_from(alphabet + CLEAR).map_err(|_| "it is too large")?;
    let mut out = vec![0; alphabet + CLEAR + VECTOR];
    // Once the dictionary is full, new entries go to the spare one.
    let mut entries = [Entry::default(); CODES + 1];
    for byte in 0..CLEAR {
        out[alphabet + byte] = byte as u8;
        entries[byte] = Entry { start: (alphabet + byte) as u32, len: 1 };
    }

    // `next` is the entry that the code at hand begins. The one before it ends in that code's first byte.
    let (mut next, mut bit, mut len) = (FIRST_ENTRY, 0, 0);
    while len < limit {
        // Each further bit comes one code before the dictionary needs it.
        let width = next.min(CODES - 1).ilog2() as usize + 1;
        let Some(code) = code_at(bytes, bit, width) else { break };
        bit += width;
        match code {
            CLEAR => next = FIRST_ENTRY,
            END => break,
            _ if code >= next => return Err("it has a code that is not in its dictionary"),
            _ => {
                let (start, own) = (entries[code].start as usize, entries[code].len as usize);
                let count = own.min(limit - len);
                if own <= VECTOR && code + 1 != next {
                    out.copy_within(start..start + VECTOR, len);
                } else {
                    // The newest entry's last byte is the first that it writes.
                    out.copy_within(start..start + count - 1, len);
                    out[len + count - 1] = out[start + count - 1];
                }
                entries[next.min(CODES)] = Entry { start: len as u32, len: own as u32 + 1 };
                (next, len) = (next + 1, len + count);
            }
        }
    }
    out.truncate(len);
    Ok(out)
}

/// The `width` bits from `bit` on, most significant first, if there are so many.
fn code_at(bytes: &[u8], bit: usize, width: usize) -> Option<usize> {
    let rest = &bytes[bit / 8..];
    let word = match rest.first_chunk() {
        Some(&word) => word,
        None if bit + width <= 8 * bytes.len() => {
            [0, 1, 2, 3].map(|at| *rest.get(at).unwrap_or(&0))
        }
        None => return None,
    };
    Some((u32::from_be_bytes(word) << (bit % 8) >> (32 - width)) as usize)
}
