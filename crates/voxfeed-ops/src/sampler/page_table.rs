//! Which brick each page of the cache holds. Its size follows the budget, never a volume's extent.

use rustc_hash::FxHashMap;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BrickKey {
    pub volume: u64,
    pub channel: u32,
    /// ZYX, in the volume's grid of bricks.
    pub index: [u32; 3],
}

impl BrickKey {
    /// A brick beyond the end of any volume, which therefore loads as fill values.
    pub const fn fill(volume: u64) -> Self {
        Self { volume, channel: 0, index: [u32::MAX; 3] }
    }
}

#[derive(Clone, Default)]
struct Page {
    brick: Option<BrickKey>,
    /// The parts in flight that read it.
    pins: u32,
    /// Used since the clock's hand last passed.
    is_recent: bool,
    /// Whether its brick may have a NaN or an infinity.
    has_nan: bool,
    failure: Option<Box<Error>>,
}

/// Evicts by the clock algorithm, which costs a hit no more than setting a flag.
pub(super) struct PageTable {
    pages: Vec<Page>,
    page_of: FxHashMap<BrickKey, u32>,
    unpinned: usize,
    hand: usize,
}

/// The pages of some bricks.
pub(super) struct Pinned {
    pub pages: Vec<u32>,
    /// The bricks that the caller must load, with their pages.
    pub missing: Vec<(BrickKey, u32)>,
    /// Whether any of those pages held another brick.
    pub has_evicted: bool,
}

impl PageTable {
    pub fn new(pages: usize) -> Self {
        Self {
            pages: vec![Page::default(); pages],
            page_of: FxHashMap::default(),
            unpinned: pages,
            hand: 0,
        }
    }

    /// Pins a page for each of the distinct `bricks`, or for none if too many pages are pinned.
    pub fn pin(&mut self, bricks: &[BrickKey]) -> Option<Pinned> {
        let is_pinned =
            |brick| self.page_of.get(brick).is_some_and(|&page| self.pages[page as usize].pins > 0);
        if bricks.len() > self.unpinned
            && bricks.iter().filter(|brick| !is_pinned(brick)).count() > self.unpinned
        {
            return None;
        }
        // Hits are pinned first, so that the misses cannot evict them.
        let hits: Vec<Option<u32>> =
            bricks.iter().map(|brick| self.page_of.get(brick).copied()).collect();
        hits.iter().flatten().for_each(|&page| self.pin_page(page));
        let (mut missing, resident) = (Vec::new(), self.page_of.len());
        let mut load = |brick| {
            let page = self.claim_page(brick);
            missing.push((brick, page));
            page
        };
        let pages = hits
            .iter()
            .zip(bricks)
            .map(|(hit, &brick)| hit.unwrap_or_else(|| load(brick)))
            .collect();
        Some(Pinned { pages, has_evicted: self.page_of.len() < resident + missing.len(), missing })
    }

    /// Forgets every brick. No page may be pinned.
    pub fn clear(&mut self) {
        self.page_of.drain().for_each(|(_, page)| self.pages[page as usize] = Page::default());
        self.hand = 0;
    }

    pub fn unpin(&mut self, pages: &[u32]) {
        for &page in pages {
            let page = &mut self.pages[page as usize];
            page.pins -= 1;
            self.unpinned += usize::from(page.pins == 0);
        }
    }

    /// Marks a page whose brick could not be loaded. Those who pinned it fail; later requests try again.
    pub fn fail(&mut self, page: u32, error: Error) {
        let page = &mut self.pages[page as usize];
        if let Some(brick) = page.brick.take() {
            self.page_of.remove(&brick);
        }
        page.failure = Some(Box::new(error));
    }

    /// Notes what was found in a page's brick while it was loaded.
    pub fn note_nan(&mut self, page: u32, has_nan: bool) {
        self.pages[page as usize].has_nan = has_nan;
    }

    pub fn has_nan(&self, page: u32) -> bool {
        self.pages[page as usize].has_nan
    }

    /// Why a pinned page has no brick.
    pub fn failure(&self, page: u32) -> Option<&Error> {
        self.pages[page as usize].failure.as_deref()
    }

    fn pin_page(&mut self, page: u32) {
        let page = &mut self.pages[page as usize];
        self.unpinned -= usize::from(page.pins == 0);
        page.pins += 1;
        page.is_recent = true;
    }

    /// Evicts a page for `brick`, and pins it. Some page must be unpinned.
    fn claim_page(&mut self, brick: BrickKey) -> u32 {
        loop {
            let number = self.hand;
            self.hand = (number + 1) % self.pages.len();
            let page = &mut self.pages[number];
            if page.pins > 0 || std::mem::take(&mut page.is_recent) {
                continue;
            }
            page.failure = None;
            if let Some(evicted) = page.brick.replace(brick) {
                self.page_of.remove(&evicted);
            }
            self.page_of.insert(brick, number as u32);
            self.pin_page(number as u32);
            return number as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bricks<const N: usize>(indices: [u32; N]) -> [BrickKey; N] {
        indices.map(|x| BrickKey { volume: 0, channel: 0, index: [0, 0, x] })
    }

    #[test]
    fn pinned_pages_are_shared_and_never_evicted() {
        let mut table = PageTable::new(3);
        let first = table.pin(&bricks([0, 1])).unwrap();
        assert!(table.pin(&bricks([2, 3])).is_none());
        let second = table.pin(&bricks([1, 2])).unwrap();
        assert_eq!((second.pages[0], second.missing.len()), (first.pages[1], 1));

        table.unpin(&first.pages);
        assert!(table.pin(&bricks([3, 4])).is_none());
        assert_eq!(table.pin(&bricks([3])).unwrap().pages, [first.pages[0]]);
    }

    #[test]
    fn a_miss_does_not_evict_a_hit_of_the_same_request() {
        let mut table = PageTable::new(2);
        let pinned = table.pin(&bricks([0, 1])).unwrap();
        table.unpin(&pinned.pages);
        assert_eq!(
            table.pin(&bricks([2, 0])).unwrap().missing,
            [(bricks([2])[0], pinned.pages[1])]
        );
    }

    #[test]
    fn a_failed_brick_fails_its_holders_and_is_loaded_again() {
        let mut table = PageTable::new(2);
        let holder = table.pin(&bricks([0])).unwrap();
        table.fail(holder.pages[0], Error::Invalid("corrupt".into()));
        let retry = table.pin(&bricks([0])).unwrap();
        assert_eq!(retry.missing.len(), 1);
        assert!(table.failure(holder.pages[0]).is_some());
        assert!(table.failure(retry.pages[0]).is_none());
    }
}
