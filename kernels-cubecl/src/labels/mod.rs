//! Kernels on integer ids. None of them turns an id into a float.

mod blank;
mod count;
mod foreground;
mod lookup;
mod lottery;
mod spread;

pub use blank::blank;
pub use count::{Match, count_matches};
pub use foreground::pick_foreground;
pub use lookup::Lookup;
pub use lottery::Lottery;
pub use spread::{Spread, Sweep};
