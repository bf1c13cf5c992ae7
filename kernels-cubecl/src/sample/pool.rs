use std::slice;

use cubecl::{bytes::Bytes, prelude::*};

use super::PAGE_BYTES;
use crate::{
    DeviceArray, DevicePointer, Error, Result,
    memory::{Buffer, expect_supported},
    walk::{Access, Walk, WalkPlan, is_cpu, vector_size},
};

const WORD_BYTES: usize = size_of::<u32>();
const PAGE_WORDS: usize = PAGE_BYTES / WORD_BYTES;
/// 32 MiB.
const LANDING_PAGES: usize = 1024;

/// Numbered pages of device memory, each of which holds one brick.
///
/// CubeCL does not order writes between streams, so one thread must do all work on a pool.
pub struct BrickPool {
    client: Client,
    buffer: Buffer,
    pages: usize,
    on_host: Option<DevicePointer>,
    /// Where uploads wait to be scattered. Copies that no launch divides keep the bus busy.
    landing: Option<Buffer>,
    /// The page of each brick there.
    landed: Vec<u32>,
}

/// Some pages of a pool on the CPU, which any thread may fill in place.
pub struct HostPages {
    memory: DevicePointer,
    pages: Vec<u32>,
}

impl HostPages {
    /// The bytes of each page.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        // SAFETY: `BrickPool::host_pages` checked that the pages are in the pool, and was promised
        // that they are ours alone.
        self.pages.iter().map(|&page| unsafe {
            slice::from_raw_parts_mut(
                self.memory.address().add(page as usize * PAGE_BYTES),
                PAGE_BYTES,
            )
        })
    }
}

/// Makes a dedicated allocation, which takes exactly its size and goes back to the driver on drop.
fn allocate_pages(client: &Client, pages: usize) -> Result<Buffer> {
    client
        .memory_dedicated_allocation((), |()| Buffer::new(client, pages.saturating_mul(PAGE_BYTES)))
}

impl BrickPool {
    /// Allocates `pages` pages, with unspecified contents.
    ///
    /// # Errors
    ///
    /// If the device has no room for them in one buffer.
    pub fn new(client: &Client, pages: usize) -> Result<Self> {
        let buffer = allocate_pages(client, pages)?;
        client.check([buffer.handle()])?;
        Ok(Self {
            client: client.clone(),
            on_host: is_cpu(client)
                .then(|| DevicePointer::of(client, buffer.handle()))
                .transpose()?,
            buffer,
            pages,
            landing: None,
            landed: Vec::new(),
        })
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Whether the pages lie in the host's memory.
    pub fn is_on_host(&self) -> bool {
        self.on_host.is_some()
    }

    /// Lends `pages` to be written without an upload. `None` unless all are in the host's memory.
    ///
    /// # Safety
    ///
    /// The pages must be distinct. While they are lent, no launch and no other loan may touch them.
    pub unsafe fn host_pages(&self, pages: &[u32]) -> Option<HostPages> {
        self.check(pages).ok()?;
        Some(HostPages { memory: self.on_host.clone()?, pages: pages.into() })
    }

    /// Uploads consecutive `bricks` in one copy. They are in their `pages`, which should be
    /// distinct, after [`commit`](Self::commit).
    ///
    /// # Errors
    ///
    /// If the bytes do not fill the pages, those are more than 1,024, or one is not in the pool.
    pub fn store(&mut self, bricks: Bytes, pages: &[u32]) -> Result<()> {
        let room = self.pages.min(LANDING_PAGES);
        if bricks.len() != pages.len() * PAGE_BYTES || pages.len() > room {
            return Err(Error::Mismatch(format!(
                "{} bytes do not fill {} pages of at most {room}",
                bricks.len(),
                pages.len()
            )));
        }
        self.check(pages)?;
        if pages.is_empty() {
            return Ok(());
        }
        if self.landed.len() + pages.len() > room {
            self.commit();
        }
        let landing = self.landing.take().map_or_else(|| allocate_pages(&self.client, room), Ok)?;
        let start = self.landed.len() * PAGE_BYTES;
        self.client.write(landing.slice(start..start + bricks.len()).handle(), bricks);
        self.landing = Some(landing);
        self.landed.extend(pages);
        Ok(())
    }

    /// Scatters what was [stored](Self::store) to its pages, in one launch.
    pub fn commit(&mut self) {
        let (client, pages) = (&self.client, std::mem::take(&mut self.landed));
        let Some(landing) = self.landing.as_ref().filter(|_| !pages.is_empty()) else { return };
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
                landing.arg(WORD_BYTES),
                Buffer::upload(client, pages).arg(WORD_BYTES),
                self.buffer.arg(WORD_BYTES),
                walk.arg(),
            );
        }
    }

    /// Checks that `output` can be sampled from these `pages`, whose voxels are of the `stored` type.
    pub(super) fn check_sampling(
        &self,
        pages: &[u32],
        stored: ElemType,
        output: &DeviceArray,
    ) -> Result<()> {
        expect_supported(stored)?;
        output.expect_on("sampling", &self.client)?;
        self.check(pages)
    }

    fn check(&self, pages: &[u32]) -> Result<()> {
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
