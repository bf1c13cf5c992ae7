//! Which brick each page of the cache holds. Its size follows the budget, never a volume's extent.

use std::mem;

use super::{blank_bricks::BlankBricks, brick::BrickKey, brick_map::BrickMap};
use crate::Error;

#[derive(Clone, Default)]
struct CachePage {
    brick: Option<BrickKey>,
    /// How many parts in flight read the page. It cannot be evicted until none does.
    locks: u32,
    /// Whether the page was used since the clock's hand last passed.
    is_recent: bool,
    /// Whether a launch may have read the page.
    was_used: bool,
    /// Whether the page's brick may have a NaN or an infinity.
    has_nan: bool,
    failure: Option<Box<Error>>,
}

/// The bricks in the cache. It evicts by the clock algorithm, which costs a hit no more than
/// setting a flag.
#[derive(Default)]
pub(super) struct PageTable {
    pages: Vec<CachePage>,
    page_of: BrickMap,
    blank: BlankBricks,
    /// The unlocked pages that have no brick. The next to be used is the last.
    free: Vec<u32>,
    unlocked: usize,
    hand: usize,
    /// How many bricks have had to leave.
    pub evictions: u64,
}

/// The pages of some bricks, which stay in the cache until they are unlocked.
#[derive(Default)]
pub(super) struct LockedPages {
    pub pages: Vec<u32>,
    /// The bricks that the caller must load, with their pages.
    pub missing: Vec<(BrickKey, u32)>,
    /// Whether any page of a missing brick held another brick before.
    pub reuses_pages: bool,
}

/// What the cache has for a brick.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    Page(u32),
    Blank,
    Nothing,
}

impl PageTable {
    pub fn new(pages: usize) -> Self {
        let mut table = Self::default();
        table.resize(pages);
        table
    }

    /// Adds pages, or drops the last ones with their bricks. Those must not be locked.
    pub fn resize(&mut self, pages: usize) {
        let before = self.pages.len();
        for brick in self.pages.iter().skip(pages).filter_map(|page| page.brick) {
            self.page_of.remove(&brick);
            self.evictions += 1;
        }
        self.pages.resize(pages, CachePage::default());
        self.free.retain(|&page| (page as usize) < pages);
        self.free.splice(..0, (before as u32..pages as u32).rev());
        self.unlocked = self.unlocked + pages - before;
        self.hand = self.hand.min(pages.saturating_sub(1));
    }

    /// How many bricks can be added without evicting one.
    pub fn free(&self) -> usize {
        self.free.len()
    }

    /// Whether `brick` would have to be loaded.
    pub fn lacks(&self, brick: &BrickKey) -> bool {
        self.page_of.get(brick).is_none() && !self.blank.contains(brick)
    }

    /// Counts `brick` as just used. Returns whether it needs no loading.
    pub fn touch(&mut self, brick: &BrickKey) -> bool {
        let page = self.page_of.get(brick).map(|page| self.pages[page as usize].is_recent = true);
        page.is_some() || self.blank.contains(brick)
    }

    /// Locks a page for each of the distinct `bricks`, or for none if too many pages are locked.
    ///
    /// A brick that is known to be blank gets the page of its volume's brick of fill values, which
    /// must be among them.
    pub fn lock(&mut self, bricks: &[BrickKey]) -> Option<LockedPages> {
        // A blank brick has no page of its own, so only a miss can be one.
        let found = |brick: &BrickKey| match self.page_of.get(brick) {
            Some(page) => Found::Page(page),
            None if self.blank.contains(brick) => Found::Blank,
            None => Found::Nothing,
        };
        let found = Vec::from_iter(bricks.iter().map(found));
        let needs_a_lock = |found: &&Found| match found {
            Found::Page(page) => self.pages[*page as usize].locks == 0,
            Found::Blank => false,
            Found::Nothing => true,
        };
        if bricks.len() > self.unlocked && found.iter().filter(needs_a_lock).count() > self.unlocked
        {
            return None;
        }
        // Hits are locked first, so that the misses cannot evict them. Blank bricks come last,
        // since the brick of fill values may be a miss.
        let mut locked = LockedPages { pages: vec![0; bricks.len()], ..LockedPages::default() };
        for (page, found) in locked.pages.iter_mut().zip(&found) {
            if let Found::Page(own) = *found {
                *page = self.lock_page(own);
            }
        }
        let those = |wanted| (0..bricks.len()).zip(&found).filter(move |it| *it.1 == wanted);
        for (number, _) in those(Found::Nothing) {
            let (brick, page) = (bricks[number], self.free.pop().unwrap_or_else(|| self.evict()));
            let loading = CachePage { brick: Some(brick), was_used: true, ..CachePage::default() };
            locked.reuses_pages |= mem::replace(&mut self.pages[page as usize], loading).was_used;
            self.page_of.insert(&brick, page);
            locked.pages[number] = self.lock_page(page);
            locked.missing.push((brick, page));
        }
        for (number, _) in those(Found::Blank) {
            let fill = self.page_of.get(&BrickKey::fill(bricks[number].volume));
            locked.pages[number] = self.lock_page(fill.expect("it is among the bricks"));
        }
        Some(locked)
    }

    /// Forgets every brick. No page may be locked, or be read by a launch.
    pub fn clear(&mut self) {
        *self = Self { evictions: self.evictions, ..Self::new(self.pages.len()) };
    }

    pub fn unlock(&mut self, pages: &[u32]) {
        for &number in pages {
            let page = &mut self.pages[number as usize];
            page.locks -= 1;
            self.unlocked += usize::from(page.locks == 0);
            if page.locks == 0 && page.brick.is_none() {
                self.free.push(number);
            }
        }
    }

    /// Marks a page whose brick could not be loaded. The requests that hold it fail; later ones try
    /// again.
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

    /// Notes that a page's brick has only fill values. It needs no page from now on.
    pub fn note_blank(&mut self, page: u32) {
        let page = &mut self.pages[page as usize];
        page.has_nan = false;
        if let Some(brick) = page.brick.take_if(|brick| *brick != BrickKey::fill(brick.volume)) {
            self.blank.insert(&brick);
            self.page_of.remove(&brick);
        }
    }

    pub fn has_nan(&self, page: u32) -> bool {
        self.pages[page as usize].has_nan
    }

    /// Why a locked page has no brick.
    pub fn failure(&self, page: u32) -> Option<&Error> {
        self.pages[page as usize].failure.as_deref()
    }

    fn lock_page(&mut self, number: u32) -> u32 {
        let page = &mut self.pages[number as usize];
        self.unlocked -= usize::from(page.locks == 0);
        page.locks += 1;
        page.is_recent = true;
        number
    }

    /// Evicts the brick of a page. Some page must be unlocked, and none free.
    fn evict(&mut self) -> u32 {
        loop {
            let number = self.hand;
            self.hand = (number + 1) % self.pages.len();
            let page = &mut self.pages[number];
            if page.locks > 0 || mem::take(&mut page.is_recent) {
                continue;
            }
            self.page_of.remove(&page.brick.take().expect("a page without a brick is free"));
            self.evictions += 1;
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
    fn locked_pages_are_shared_and_never_evicted() {
        let mut table = PageTable::new(3);
        let first = table.lock(&bricks([0, 1])).unwrap();
        assert!(table.lock(&bricks([2, 3])).is_none());
        let second = table.lock(&bricks([1, 2])).unwrap();
        assert_eq!((second.pages[0], second.missing.len()), (first.pages[1], 1));

        table.unlock(&first.pages);
        assert!(table.lock(&bricks([3, 4])).is_none());
        assert_eq!(table.lock(&bricks([3])).unwrap().pages, [first.pages[0]]);
    }

    #[test]
    fn a_miss_does_not_evict_a_hit_of_the_same_request() {
        let mut table = PageTable::new(2);
        let locked = table.lock(&bricks([0, 1])).unwrap();
        table.unlock(&locked.pages);
        assert_eq!(
            table.lock(&bricks([2, 0])).unwrap().missing,
            [(bricks([2])[0], locked.pages[1])]
        );
    }

    #[test]
    fn a_blank_brick_shares_the_page_of_fill_values_and_is_never_loaded_again() {
        let (mut table, fill) = (PageTable::new(2), BrickKey::fill(0));
        let first = table.lock(&[fill, bricks([5])[0]]).unwrap();
        table.note_blank(first.pages[1]);
        table.unlock(&first.pages);

        let [blank, other] = bricks([5, 4]);
        let second = table.lock(&[blank, fill, other]).unwrap();
        assert_eq!(second.pages, [first.pages[0], first.pages[0], first.pages[1]]);
        assert_eq!(second.missing, [(other, first.pages[1])]);
        table.unlock(&second.pages);
        assert!(table.lock(&bricks([6, 7])).is_some());
    }

    #[test]
    fn new_pages_spare_evictions_and_dropped_pages_take_their_bricks_along() {
        let mut table = PageTable::new(2);
        let first = table.lock(&bricks([0, 1])).unwrap();
        table.resize(4);
        let second = table.lock(&bricks([2, 3])).unwrap();
        assert_eq!((&second.pages[..], second.reuses_pages), (&[2, 3][..], false));
        table.unlock(&[first.pages, second.pages].concat());

        table.resize(3);
        assert_eq!(bricks([0, 1, 2, 3]).map(|it| table.lacks(&it)), [false, false, false, true]);
        assert!(table.lock(&bricks([4, 5, 6, 7])).is_none());
        assert!(table.lock(&bricks([4, 5, 6])).unwrap().reuses_pages);
        assert_eq!(table.evictions, 4);
    }

    #[test]
    fn clearing_forgets_the_bricks_but_not_the_count_of_evictions() {
        let mut table = PageTable::new(1);
        for brick in bricks([0, 1]) {
            let locked = table.lock(&[brick]).unwrap();
            table.unlock(&locked.pages);
        }
        table.clear();
        assert!(table.lacks(&bricks([1])[0]));
        assert_eq!((table.free(), table.evictions), (1, 1));
    }

    #[test]
    fn a_failed_brick_fails_its_holders_and_is_loaded_again() {
        let mut table = PageTable::new(2);
        let holder = table.lock(&bricks([0])).unwrap();
        table.fail(holder.pages[0], Error::Invalid("corrupt".into()));
        let retry = table.lock(&bricks([0])).unwrap();
        assert_eq!(retry.missing.len(), 1);
        assert!(table.failure(holder.pages[0]).is_some());
        assert!(table.failure(retry.pages[0]).is_none());
    }
}
