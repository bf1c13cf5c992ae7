//! Just enough of HDF5's oldest layout to hold a few uncompressed 3D datasets.

use std::{fs, io, path::Path};

const UNDEFINED: u64 = u64::MAX;
/// Where the root group's header starts, right after the superblock.
const ROOT: usize = 96;
/// The room for the header of the root group, and for that of each dataset.
const HEADER_BYTES: usize = 256;

/// The kinds of message in a header.
const DATASPACE: u16 = 1;
const LINK_INFO: u16 = 2;
const DATATYPE: u16 = 3;
const LINK: u16 = 6;
const LAYOUT: u16 = 8;

/// Writes datasets of one `shape`. Each has a name, and unsigned little-endian integers.
pub fn write(path: &Path, shape: [usize; 3], datasets: &[(&str, &[u8])]) -> io::Result<()> {
    let mut root = vec![(LINK_INFO, [vec![0, 0], words([UNDEFINED; 2])].concat())];
    let mut body = Vec::new();
    for (name, voxels) in datasets {
        let start = (ROOT + HEADER_BYTES + body.len()) as u64;
        root.push((LINK, [&[1, 0, name.len() as u8], name.as_bytes(), &words([start])].concat()));
        let size = (voxels.len() / shape.iter().product::<usize>()) as u8;
        let extent = words([start + HEADER_BYTES as u64, voxels.len() as u64]);
        body.extend(header(&[
            (DATASPACE, [vec![1, 3, 0, 0, 0, 0, 0, 0], words(shape.map(|it| it as u64))].concat()),
            (DATATYPE, vec![0x10, 0, 0, 0, size, 0, 0, 0, 0, 0, 8 * size, 0]),
            (LAYOUT, [vec![3, 1], extent].concat()),
        ]));
        body.extend(*voxels);
    }
    let signature = b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08\0\x04\0\x10\0\0\0\0\0".to_vec();
    let end = (ROOT + HEADER_BYTES + body.len()) as u64;
    let addresses = words([0, UNDEFINED, end, UNDEFINED, 0, ROOT as u64, 0, 0, 0]);
    fs::write(path, [signature, addresses, header(&root), body].concat())
}

fn header(messages: &[(u16, Vec<u8>)]) -> Vec<u8> {
    let mut body = Vec::new();
    for (kind, message) in messages {
        let padded = message.len().next_multiple_of(8);
        body.extend([*kind, padded as u16, 0, 0].into_iter().flat_map(u16::to_le_bytes));
        body.extend(message);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    let prefix = [1 | (messages.len() as u32) << 16, 1, body.len() as u32, 0];
    let mut header = Vec::from_iter(prefix.into_iter().flat_map(u32::to_le_bytes).chain(body));
    assert!(header.len() <= HEADER_BYTES, "the datasets' names are too long");
    header.resize(HEADER_BYTES, 0);
    header
}

fn words<const N: usize>(words: [u64; N]) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}
