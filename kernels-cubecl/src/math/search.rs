use cubecl::prelude::*;

/// How many of the first `len` `keys`, which ascend, are less than `key`.
#[cube]
pub(crate) fn count_less<T: Int>(keys: &[T], len: u32, key: T) -> u32 {
    let mut low = 0u32;
    let mut high = len;
    while low < high {
        let middle = low + (high - low) / 2;
        if keys[middle as usize] < key {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low
}
