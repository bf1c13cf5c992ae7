//! The decompression kernels, on sound and damaged streams, between guard bytes.

use itertools::{iproduct, izip};
use serde_json::json;
use voxfeed::{
    Decode,
    io::{Block, Reader},
    kernels::decode::{CORRUPT, CompressedStream, Method, decompress},
    prelude::*,
};

use super::{
    CONTENTS, damage, download,
    files::{Stored, lzw},
    upload,
};
use crate::support::*;

const GUARD: [u8; 37] = [0xa5; 37];
/// Around each of LZW's code widths and its full dictionary, and LZ4's long lengths.
const LENGTHS: [usize; 16] =
    [0, 1, 2, 13, 15, 253, 254, 255, 270, 767, 1791, 3837, 3900, 4100, 70_001, 400_000];

/// What each stream gives in its room, or `None` if it is corrupt. No guard byte may change.
fn decode(cases: &[(Method, Vec<u8>, usize)]) -> Vec<Option<Vec<u8>>> {
    let (mut packed, mut streams, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
    let mut len = GUARD.len();
    for (method, bytes, room) in cases {
        let input = packed.len()..packed.len() + bytes.len();
        streams.push(CompressedStream::new(*method, input, len..len + room));
        outputs.push(len..len + room);
        packed.extend(bytes);
        len += room + GUARD.len();
    }
    let bytes = upload(&vec![GUARD[0]; len]);
    let lengths = decompress(&upload(&packed), &streams, &bytes).unwrap();
    let lengths: Vec<u32> = bytemuck::pod_collect_to_vec(&download(&lengths));
    let bytes = download(&bytes);
    assert_eq!(bytes[..GUARD.len()], GUARD);
    let outcome = |(output, len): (std::ops::Range<usize>, u32)| {
        assert_eq!(bytes[output.end..][..GUARD.len()], GUARD, "after {output:?}");
        (len != CORRUPT).then(|| bytes[output][..len as usize].to_vec())
    };
    assert_eq!(lengths.len(), cases.len());
    outputs.into_iter().zip(lengths).map(outcome).collect()
}

fn encode(method: Method, bytes: &[u8]) -> Vec<u8> {
    match method {
        Method::Lzw => lzw(bytes),
        Method::Lz4 => lz4_flex::compress(bytes),
        _ => bytes.to_vec(),
    }
}

/// Packs LZW `codes` as TIFF does.
fn pack(codes: impl IntoIterator<Item = u32>) -> Vec<u8> {
    let (mut bits, mut since_clear) = (Vec::new(), 0);
    for code in codes {
        let width = 9 + [254, 766, 1790].iter().filter(|&&from| since_clear >= from).count();
        bits.extend((0..width).rev().map(|bit| (code >> bit & 1) as u8));
        since_clear = if code == 256 { 0 } else { since_clear + 1 };
    }
    let byte = |bits: &[u8]| izip!(bits, (0..8).rev()).map(|(bit, rank)| bit << rank).sum();
    bits.chunks(8).map(byte).collect()
}

/// Each row of `file` as the host decodes it.
fn rows_on_host(file: &Stored) -> Vec<Option<Vec<u8>>> {
    let (volume, reader) = (file.open(Decode::Host).unwrap(), Reader::builder().build().unwrap());
    let rows = volume.info().bounds().split([1, 1, 1, usize::MAX]);
    rows.map(|row: Block| reader.read(&volume, row).ok()).collect()
}

#[test]
fn sound_streams_of_all_methods_decode_in_one_launch() {
    let mut rng = rng(1);
    let (mut cases, mut expected) = (Vec::new(), Vec::new());
    for (len, content, method) in
        iproduct!(LENGTHS, CONTENTS, [Method::Lzw, Method::Lz4, Method::Stored])
    {
        let bytes = content.bytes(len, &mut rng);
        // Spare room changes nothing.
        cases.push((method, encode(method, &bytes), len + rng.random_range(0..2) * 5));
        expected.push((bytes, (method, content, len)));
    }
    for (actual, (expected, case)) in decode(&cases).into_iter().zip(expected) {
        assert!(actual == Some(expected), "{case:?}");
    }
    assert!(decode(&[]).is_empty());
}

#[test]
fn hand_worked_streams_give_their_bytes() {
    let text = |text: &str| Some(text.as_bytes().to_vec());
    let [a, b] = [97, 98];
    let cases = [
        // 260 is the entry that is being made: the string before it, and that one's first byte.
        (Method::Lzw, pack([256, a, b, 258, 260, 257]), 9, text("abababa")),
        (Method::Lzw, pack([256, a, b, 258, 260, 257]), 5, text("ababa")),
        (Method::Lzw, pack([256, 256, a, 256, b, 258]), 9, text("abbb")),
        (Method::Lzw, pack([256, a, 259, 257]), 9, None),
        (Method::Lzw, pack([256, 258]), 9, None),
        (Method::Lzw, pack([256; 999]), 9, text("")),
        (Method::Lzw, Vec::new(), 9, text("")),
        (Method::Lz4, b"\x21ab\x02\x00\x10c".to_vec(), 9, text("abababac")),
        (Method::Lz4, b"\x21ab\x02\x00\x10c".to_vec(), 7, None),
        (Method::Lz4, b"\x21ab\x03\x00\x10c".to_vec(), 9, None),
        (Method::Lz4, b"\x21ab\x00\x00\x10c".to_vec(), 9, None),
        (Method::Lz4, b"\x21ab\x02\x00".to_vec(), 9, None),
        (Method::Lz4, vec![255; 999], 9, None),
        (Method::Lz4, Vec::new(), 9, None),
        (Method::Stored, b"abc".to_vec(), 2, None),
    ];
    let (cases, expected): (Vec<_>, Vec<_>) =
        cases.into_iter().map(|(method, bytes, room, it)| ((method, bytes, room), it)).unzip();
    assert_eq!(decode(&cases), expected);
}

#[test]
fn lzw_goes_on_with_a_full_dictionary() {
    const WIDTH: usize = 20_000;
    let mut rng = rng(2);
    let mut code = |slot: u32| match rng.random_range(0..(258 + slot).min(4096)) {
        256 | 257 => 0,
        code => code,
    };
    let strips =
        Vec::from_iter((0..8).map(|_| pack([256].into_iter().chain((0..9000).map(&mut code)))));
    let cases = Vec::from_iter(strips.iter().map(|strip| (Method::Lzw, strip.clone(), WIDTH)));
    let expected = rows_on_host(&Stored::tiff([strips.len(), WIDTH], 1, &strips));
    assert!(expected.iter().all(Option::is_some));
    assert!(decode(&cases) == expected);
}

#[test]
fn damaged_streams_fail_or_decode_as_on_the_host() {
    const STREAMS: usize = 600;
    for (seed, (method, width)) in
        (0..).zip(iproduct!([Method::Lzw, Method::Lz4], [9, 700, 12_000]))
    {
        let mut rng = rng(seed);
        let damaged = |number: usize| {
            let mut bytes = encode(method, &CONTENTS[number % 4].bytes(width, &mut rng));
            damage(&mut bytes, &mut rng);
            bytes
        };
        let streams = Vec::from_iter((0..STREAMS).map(damaged));
        let file = if method == Method::Lzw {
            Stored::tiff([STREAMS, width], 1, &streams)
        } else {
            let zarr = Stored::zarr(&[STREAMS, width], &[1, width], "|u1", json!({"id": "lz4"}));
            for (row, stream) in streams.iter().enumerate() {
                zarr.put(
                    &format!("{row}.0"),
                    &[&(width as u32).to_le_bytes(), &stream[..]].concat(),
                );
            }
            zarr
        };

        let expected = rows_on_host(&file);
        let failures = expected.iter().filter(|row| row.is_none()).count();
        assert!((STREAMS / 20..STREAMS * 19 / 20).contains(&failures), "{failures} failed");
        let cases = Vec::from_iter(streams.into_iter().map(|stream| (method, stream, width)));
        for (actual, expected, (_, stream, _)) in izip!(decode(&cases), expected, &cases) {
            let actual = actual.filter(|bytes| bytes.len() == width);
            assert!(actual == expected, "{method:?}, {}, {width}: {stream:?}", actual.is_some());
        }
    }
}

#[test]
fn a_stream_outside_its_arrays_is_refused() {
    let (packed, bytes) = (upload(&[0; 4]), upload(&[0; 8]));
    let refusal = |input, output| {
        decompress(&packed, &[CompressedStream::new(Method::Lz4, input, output)], &bytes)
    };
    assert_fails_with(refusal(0..5, 0..8), "no bytes 0..5");
    assert_fails_with(refusal(0..4, 1..9), "no bytes 1..9");
}
