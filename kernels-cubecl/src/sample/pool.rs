use cubecl::{bytes::Bytes, prelude::*, server::Handle};

use super::PAGE_BYTES;
use crate::{
    Error, Result,
    array::{allocate, upload, whole_buffer},
    walk::{Access, Walk, WalkPlan, vector_size},
};

const WORD_BYTES: usize = size_of::<u32>();
const PAGE_WORDS: usize = PAGE_BYTES / WORD_BYTES;

/// Numbered pages of device memory, each of which holds one brick.
///
/// CubeCL does not order writes between streams, so one thread must do all work on a pool.
pub struct BrickPool {
    client: Client,
    pub(super) handle: Handle,
    pages: usize,
}

impl BrickPool {
    /// Allocates `pages` pages, with unspecified contents.
    pub fn new(client: &Client, pages: usize) -> Result<Self> {
        // Dedicated, so that the pool takes exactly its size and goes back to the driver on drop.
        let handle = client.memory_dedicated_allocation((), |()| {
            allocate(client, pages.saturating_mul(PAGE_BYTES))
        })?;
        Ok(Self { client: client.clone(), handle, pages })
    }

    /// The buffer that holds the pages.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Uploads consecutive `bricks` in one copy, and scatters them to `pages` in one launch.
    pub fn store(&mut self, bricks: Bytes, pages: &[u32]) -> Result<()> {
        if bricks.len() != pages.len() * PAGE_BYTES {
            return Err(Error::Mismatch(format!(
                "{} bytes do not fill {} pages",
                bricks.len(),
                pages.len()
            )));
        }
        self.check(pages)?;
        if pages.is_empty() {
            return Ok(());
        }
        let client = &self.client;
        let landing = allocate(client, bricks.len())?;
        client.write(&landing, bricks);
        let vector = vector_size(client, PAGE_WORDS);
        let walk = WalkPlan::new(client, Access::Stream, pages.len(), PAGE_WORDS / vector);
        // SAFETY: `landing` holds a brick for each page, and each page was checked to be in the pool.
        unsafe {
            scatter::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                self.address_type(WORD_BYTES),
                vector,
                whole_buffer(landing, WORD_BYTES),
                whole_buffer(upload(client, pages.to_vec()), WORD_BYTES),
                whole_buffer(self.handle.clone(), WORD_BYTES),
                walk.arg(),
            );
        }
        Ok(())
    }

    pub(super) fn check(&self, pages: &[u32]) -> Result<()> {
        match pages.iter().max() {
            Some(&page) if page as usize >= self.pages => {
                Err(Error::Mismatch(format!("no page {page} in a pool of {}", self.pages)))
            }
            _ => Ok(()),
        }
    }

    /// The narrowest index that reaches every element of `element_size` bytes.
    pub(super) fn address_type(&self, element_size: usize) -> AddressType {
        AddressType::from_len(self.pages * PAGE_BYTES / element_size)
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn scatter<N: Size>(
    bricks: &[Vector<u32, N>],
    pages: &[u32],
    pool: &mut [Vector<u32, N>],
    walk: Walk,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let page = pages[run.row as usize] as usize * (PAGE_WORDS / N::value());
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            pool[page + column as usize] = bricks[(run.offset + column) as usize];
        }
    }
}
