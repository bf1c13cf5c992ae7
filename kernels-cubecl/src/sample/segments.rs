//! Several allocations that a kernel reads as one slice.
//!
//! The slice starts at the allocation with the lowest address, and spans the gaps between them. All
//! lie a whole number of pages apart, so a page table reaches any page by its offset in that slice.

use cubecl::prelude::*;

use super::PAGE_BYTES;
use crate::{DevicePointer, Error, Result, memory::Buffer};

/// The memory of a pool's pages.
pub(crate) struct Segments {
    list: Vec<Segment>,
    /// The pages of each segment. The last may have fewer.
    pub segment_pages: usize,
    pub pages: usize,
    /// Whether kernels index with 64 bits even while 32 would do, so that growth compiles nothing.
    pub is_wide: bool,
}

struct Segment {
    buffer: Buffer,
    start: DevicePointer,
}

impl Segment {
    fn address(&self) -> usize {
        self.start.address().addr()
    }
}

impl Segments {
    /// One segment of `pages`.
    pub fn new(client: &Client, pages: usize) -> Result<Self> {
        let buffer = allocate(client, pages)?;
        let first = Segment { start: DevicePointer::of(client, buffer.handle())?, buffer };
        Ok(Self { list: vec![first], segment_pages: pages, pages, is_wide: false })
    }

    /// Adds a segment of `pages`. All earlier segments must be full.
    pub fn push(&mut self, client: &Client, pages: usize) -> Result<()> {
        // A failed write is noted on the first buffer of the slice, and must not be lost with it.
        client.check([self.first().handle()])?;
        let whole = allocate(client, pages + 1)?;
        let address = DevicePointer::of(client, whole.handle())?.address().addr();
        let skip = self.lowest().address().wrapping_sub(address) % PAGE_BYTES;
        let buffer = whole.slice(skip..skip + pages * PAGE_BYTES);
        self.list.push(Segment { start: DevicePointer::of(client, buffer.handle())?, buffer });
        if u32::try_from(self.span() / PAGE_BYTES).is_err() {
            self.list.pop();
            return Err(Error::Limit("the cache's allocations lie too far apart".into()));
        }
        self.pages += pages;
        Ok(())
    }

    /// Drops all but the first `segments`, which are at least one.
    pub fn truncate(&mut self, segments: usize) {
        self.list.truncate(segments.max(1));
        self.pages = self.pages.min(self.list.len() * self.segment_pages);
    }

    /// The segment and the offset in bytes of `page`.
    fn find(&self, page: u32) -> Result<(&Segment, usize)> {
        let page = page as usize;
        if page >= self.pages {
            return Err(Error::Mismatch(format!("no page {page} in a pool of {}", self.pages)));
        }
        Ok((&self.list[page / self.segment_pages], page % self.segment_pages * PAGE_BYTES))
    }

    /// Where `pages` lie in the [slice](Self::arg), counted in pages.
    pub fn locate(&self, pages: &[u32]) -> Result<Vec<u32>> {
        let start = self.lowest().address();
        let locate = |&page| {
            let (segment, offset) = self.find(page)?;
            Ok(((segment.address() - start + offset) / PAGE_BYTES) as u32)
        };
        pages.iter().map(locate).collect()
    }

    /// The allocation that holds `page`, and the page's offset there in bytes.
    pub fn pointer(&self, page: u32) -> Result<(DevicePointer, usize)> {
        self.find(page).map(|(segment, offset)| (segment.start.clone(), offset))
    }

    fn lowest(&self) -> &Segment {
        self.list.iter().min_by_key(|it| it.address()).expect("there is always one")
    }

    /// The buffer that the slice starts with, and by which CubeCL knows it.
    pub fn first(&self) -> &Buffer {
        &self.lowest().buffer
    }

    fn span(&self) -> usize {
        let end = self.list.iter().map(|it| it.address() + it.buffer.len()).max();
        end.unwrap_or(0) - self.lowest().address()
    }

    /// The narrowest index that reaches every element of `element_size` bytes.
    pub fn address_type(&self, element_size: usize) -> AddressType {
        match self.is_wide {
            true => AddressType::U64,
            false => AddressType::from_len(self.span() / element_size),
        }
    }

    /// All segments as a kernel's slice, whose elements have `element_size` bytes.
    ///
    /// # Safety
    ///
    /// The kernel may touch only pages that were [located](Self::locate), and no segment may be
    /// dropped before it has finished.
    pub unsafe fn arg(&self, element_size: usize) -> BufferArg {
        let handle = self.first().handle().clone();
        // SAFETY: the caller keeps the kernel out of the gaps.
        unsafe { BufferArg::from_raw_parts(handle, self.span() / element_size) }
    }
}

/// Makes a dedicated allocation, which takes exactly its size and goes back to the driver on drop.
fn allocate(client: &Client, pages: usize) -> Result<Buffer> {
    let bytes = pages.saturating_mul(PAGE_BYTES);
    let buffer = client.memory_dedicated_allocation((), |()| Buffer::new(client, bytes))?;
    client.check([buffer.handle()])?;
    Ok(buffer)
}
