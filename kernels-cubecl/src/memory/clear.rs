use cubecl::prelude::*;

use crate::{
    DeviceArray,
    walk::{items, spread},
};

/// Sets every element of `array` to zero.
pub fn clear(array: &DeviceArray) {
    let (client, len) = (array.client(), array.len());
    let (cubes, units) = spread(client, len);
    // SAFETY: the array has `len` elements.
    unsafe {
        zero::launch_unchecked(client, cubes, units, array.arg(), len as u32, array.element());
    }
}

#[cube(launch_unchecked)]
fn zero<T: Numeric>(elements: &mut [T], len: u32, #[define(T)] _element: ElemType) {
    for at in items(len) {
        elements[at as usize] = T::from_int(0);
    }
}
