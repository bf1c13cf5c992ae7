//! Kernels on integer ids. None of them turns an id into a float.

mod blank;
mod count;
mod exact;
mod extreme;
mod foreground;
mod inspect;
mod lookup;
mod lottery;
mod renumber;
mod spread;

pub use blank::blank;
pub use count::{Match, count_matches};
pub use exact::{Exact, ExactOp};
pub use extreme::Extreme;
pub use foreground::pick_foreground;
pub use inspect::{are_several, have_contacts, pass_limit};
pub use lookup::Lookup;
pub use lottery::Lottery;
pub use renumber::Renumber;
pub use spread::{Spread, Sweep};
