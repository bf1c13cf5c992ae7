use std::slice;

use cubecl::{bytes::Bytes, future::block_on, prelude::*};
use cubecl_environment::stream::StreamId;

use super::{PAGE_BYTES, Segments};
use crate::{
    DeviceArray, DevicePointer, Error, Result,
    memory::{Buffer, expect_supported},
    walk::{Access, Walk, WalkPlan, is_cpu, vector_size},
};

const WORD_BYTES: usize = size_of::<u32>();
const PAGE_WORDS: usize = PAGE_BYTES / WORD_BYTES;
/// 16 MiB.
const LANDING_PAGES: usize = 512;

/// Numbered pages of device memory, each of which holds one brick.
///
/// CubeCL does not order writes between streams, so one thread must do all work on a pool.
pub struct BrickPool {
    client: Client,
    /// The client that copies bricks to the device.
    uploader: Client,
    pub(crate) segments: Segments,
    /// Where uploads wait to be scattered.
    landing: Option<Buffer>,
    /// The page of each brick there.
    landed: Vec<u32>,
}

/// Some pages of a pool on the CPU, which any thread may fill in place.
pub struct HostPages(Vec<(DevicePointer, usize)>);

impl HostPages {
    /// The bytes of each page.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        // SAFETY: `BrickPool::host_pages` checked that the pages are in the pool, and was promised
        // that they are ours alone.
        self.0.iter().map(|(memory, offset)| unsafe {
            slice::from_raw_parts_mut(memory.address().add(*offset), PAGE_BYTES)
        })
    }
}

impl BrickPool {
    /// Allocates `pages` pages, with unspecified contents.
    ///
    /// # Errors
    ///
    /// If the device has no room for them.
    pub fn new(client: &Client, pages: usize) -> Result<Self> {
        let memory = &client.properties().memory;
        let bytes = pages.saturating_mul(PAGE_BYTES);
        if let Some(all) = memory.max_memory().filter(|&all| bytes as u64 > all) {
            return Err(Error::Limit(format!(
                "a cache of {bytes} bytes is larger than the device's memory of {all}"
            )));
        }
        // A later segment takes a further page, to align itself with the first.
        let segment_pages = pages.min(memory.max_page_size as usize / PAGE_BYTES - 1);
        let mut segments = Segments::new(client, segment_pages)?;
        while segments.pages < pages {
            segments.push(client, segment_pages.min(pages - segments.pages))?;
        }
        let uploader = client.clone();
        Ok(Self { client: client.clone(), uploader, segments, landing: None, landed: Vec::new() })
    }

    /// A pool of `step` pages, which is going to [grow](Self::grow) by as many at a time.
    ///
    /// # Errors
    ///
    /// If the device has no room for them.
    pub fn growing(client: &Client, step: usize) -> Result<Self> {
        let mut pool = Self::new(client, step)?;
        pool.segments.is_wide = true;
        Ok(pool)
    }

    /// Gives a GPU's uploads a stream of their own, so that they overlap with earlier launches.
    #[must_use]
    pub fn with_upload_stream(mut self) -> Self {
        if !self.is_on_host() {
            self.commit();
            // SAFETY: this stream writes only its own new buffers, which `commit` hands over.
            unsafe { self.uploader.set_stream(StreamId::allocate()) };
        }
        self
    }

    /// The number of pages.
    pub fn pages(&self) -> usize {
        self.segments.pages
    }

    /// The number of pages by which the pool grows and shrinks.
    pub fn step(&self) -> usize {
        self.segments.segment_pages
    }

    /// Adds pages, up to the next multiple of the [step](Self::step).
    ///
    /// # Errors
    ///
    /// If the device has no room for them, or the pool does not end on a step. It then stays as it is.
    pub fn grow(&mut self) -> Result<()> {
        if !self.pages().is_multiple_of(self.step()) || self.step() == 0 {
            return Err(Error::Mismatch(format!("a pool of {} pages cannot grow", self.pages())));
        }
        self.segments.push(&self.client, self.step())
    }

    /// Waits for the device, and returns to it all steps but the first and those within `pages`.
    ///
    /// # Errors
    ///
    /// If the device has failed, or a write to the pool has.
    pub fn shrink(&mut self, pages: usize) -> Result<()> {
        self.commit();
        block_on(self.client.sync_buffers([self.segments.first().handle()]))?;
        self.segments.truncate(pages / self.step().max(1));
        Ok(self.client.memory_cleanup()?)
    }

    /// Whether the pages lie in the host's memory.
    pub fn is_on_host(&self) -> bool {
        is_cpu(&self.client)
    }

    /// The client that copies what is [stored](Self::store), and so must be flushed to release it.
    pub fn uploader(&self) -> &Client {
        &self.uploader
    }

    /// Lends `pages` to be written without an upload. `None` unless all are in the host's memory.
    ///
    /// # Safety
    ///
    /// The pages must be distinct. While they are lent, no launch and no other loan may touch them.
    pub unsafe fn host_pages(&self, pages: &[u32]) -> Option<HostPages> {
        let pointer = |&page| self.segments.pointer(page).ok();
        self.is_on_host().then(|| pages.iter().map(pointer).collect()).flatten().map(HostPages)
    }

    /// Uploads consecutive `bricks` in one copy. They are in their `pages`, which should be
    /// distinct, after [`commit`](Self::commit).
    ///
    /// # Errors
    ///
    /// If the bytes do not fill the pages, those are more than 512, or one is not in the pool.
    pub fn store(&mut self, bricks: Bytes, pages: &[u32]) -> Result<()> {
        let room = self.pages().min(LANDING_PAGES);
        if bricks.len() != pages.len() * PAGE_BYTES || pages.len() > room {
            return Err(Error::Mismatch(format!(
                "{} bytes do not fill {} pages of at most {room}",
                bricks.len(),
                pages.len()
            )));
        }
        self.segments.locate(pages)?;
        if pages.is_empty() {
            return Ok(());
        }
        let end = (self.landed.len() + pages.len()) * PAGE_BYTES;
        if self.landing.as_ref().is_some_and(|landing| end > landing.len()) {
            self.commit();
        }
        let new = || Buffer::new(&self.uploader, room * PAGE_BYTES);
        let landing = self.landing.take().map_or_else(new, Ok)?;
        let start = self.landed.len() * PAGE_BYTES;
        self.uploader.write(landing.slice(start..start + bricks.len()).handle(), bricks);
        self.landing = Some(landing);
        self.landed.extend(pages);
        Ok(())
    }

    /// Scatters what was [stored](Self::store) to its pages, in one launch.
    pub fn commit(&mut self) {
        let Some(landing) = self.landing.take() else { return };
        let pages = self.segments.locate(&std::mem::take(&mut self.landed));
        let (client, pages) = (&self.client, pages.expect("the pool commits before it shrinks"));
        let vector = vector_size(client, PAGE_WORDS);
        let walk = WalkPlan::new(client, Access::Stream, pages.len(), PAGE_WORDS / vector);
        // A launch waits for another stream as far as that had come when an argument was allocated.
        // This list is allocated behind all the copies.
        let pages = Buffer::upload(&self.uploader, pages);
        // SAFETY: `landing` holds a brick for each page, and each page was located in the pool.
        unsafe {
            scatter::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                self.segments.address_type(WORD_BYTES),
                vector,
                landing.arg(WORD_BYTES),
                pages.arg(WORD_BYTES),
                self.segments.arg(WORD_BYTES),
                walk.arg(),
            );
        }
    }

    /// Checks that `output` can be sampled from these `pages`, whose voxels are of the `stored`
    /// type. Gives the numbers by which a kernel finds those pages.
    pub(super) fn locate_for_sampling(
        &self,
        pages: &[u32],
        stored: ElemType,
        output: &DeviceArray,
    ) -> Result<Vec<u32>> {
        expect_supported(&self.client, stored)?;
        output.expect_on("sampling", &self.client)?;
        self.segments.locate(pages)
    }
}

impl Drop for BrickPool {
    fn drop(&mut self) {
        // CubeCL keeps only the first segment alive for a launch. A failed device runs none.
        let _ = block_on(self.client.sync());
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
