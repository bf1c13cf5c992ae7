//! Inflates whole chunks with libdeflate, which is faster than any decoder that streams.

use std::{ffi::c_void, ptr::NonNull};

use libdeflate_sys::{
    libdeflate_alloc_decompressor, libdeflate_decompressor, libdeflate_free_decompressor,
    libdeflate_gzip_decompress_ex, libdeflate_result,
    libdeflate_result_LIBDEFLATE_INSUFFICIENT_SPACE as INSUFFICIENT_SPACE,
    libdeflate_result_LIBDEFLATE_SUCCESS as SUCCESS, libdeflate_zlib_decompress_ex,
};

use super::compression::TOO_LONG;

/// One of libdeflate's functions that say how much they have read. Its safe wrapper lacks those.
type Decompress = unsafe extern "C" fn(
    *mut libdeflate_decompressor,
    *const c_void,
    usize,
    *mut c_void,
    usize,
    *mut usize,
    *mut usize,
) -> libdeflate_result;

/// Inflates one or more gzip members to at most `limit` bytes.
pub(super) fn gzip(mut bytes: &[u8], limit: usize) -> Result<Vec<u8>, &'static str> {
    let mut inflater = Inflater::new(limit)?;
    loop {
        bytes = inflater.append(libdeflate_gzip_decompress_ex, bytes)?;
        if bytes.is_empty() {
            return Ok(std::mem::take(&mut inflater.out));
        }
    }
}

/// Inflates a zlib stream to at most `limit` bytes. Padding may follow the stream.
pub(super) fn zlib(bytes: &[u8], limit: usize) -> Result<Vec<u8>, &'static str> {
    let mut inflater = Inflater::new(limit)?;
    inflater.append(libdeflate_zlib_decompress_ex, bytes)?;
    Ok(std::mem::take(&mut inflater.out))
}

struct Inflater {
    decompressor: NonNull<libdeflate_decompressor>,
    out: Vec<u8>,
    limit: usize,
}

impl Inflater {
    fn new(limit: usize) -> Result<Self, &'static str> {
        // SAFETY: this only allocates.
        let decompressor = NonNull::new(unsafe { libdeflate_alloc_decompressor() });
        let decompressor = decompressor.ok_or("there is no memory to decode it")?;
        Ok(Self { decompressor, out: Vec::with_capacity(limit), limit })
    }

    /// Inflates the stream that `bytes` start with, and gives the bytes behind it.
    fn append<'a>(&mut self, with: Decompress, bytes: &'a [u8]) -> Result<&'a [u8], &'static str> {
        let (len, mut read, mut written) = (self.out.len(), 0, 0);
        let room = &mut self.out.spare_capacity_mut()[..self.limit - len];
        // SAFETY: the decompressor is live and ours, and each pointer comes with its slice's length.
        let outcome = unsafe {
            with(
                self.decompressor.as_ptr(),
                bytes.as_ptr().cast(),
                bytes.len(),
                room.as_mut_ptr().cast(),
                room.len(),
                &raw mut read,
                &raw mut written,
            )
        };
        match outcome {
            SUCCESS => {
                // SAFETY: libdeflate has written so many bytes of the room.
                unsafe { self.out.set_len(len + written) };
                Ok(&bytes[read..])
            }
            INSUFFICIENT_SPACE => Err(TOO_LONG),
            _ => Err("its header, a block or its checksum is wrong"),
        }
    }
}

impl Drop for Inflater {
    fn drop(&mut self) {
        // SAFETY: it was allocated by libdeflate, and is not used again.
        unsafe { libdeflate_free_decompressor(self.decompressor.as_ptr()) };
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::{
        Compression,
        bufread::{GzEncoder, ZlibEncoder},
    };

    use super::*;

    fn encoded(mut encoder: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn gzip_members_are_joined_within_the_limit() {
        let member = |text: &str| encoded(GzEncoder::new(text.as_bytes(), Compression::fast()));
        let bytes = [member("abc"), member(""), member("de")].concat();
        assert_eq!(gzip(&bytes, 5).unwrap(), b"abcde");
        assert_eq!(gzip(&bytes, 9).unwrap(), b"abcde");
        assert_eq!(gzip(&bytes, 4), Err(TOO_LONG));
        assert!(gzip(&bytes[..bytes.len() - 1], 5).is_err() && gzip(&[], 5).is_err());
    }

    #[test]
    fn a_zlib_stream_may_be_padded_but_not_damaged() {
        let mut bytes = encoded(ZlibEncoder::new(&b"abc"[..], Compression::fast()));
        assert_eq!(zlib(&[&bytes[..], &[0; 3]].concat(), 3).unwrap(), b"abc");
        *bytes.last_mut().unwrap() ^= 1;
        assert!(zlib(&bytes, 3).is_err());
    }
}
